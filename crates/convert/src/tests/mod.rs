mod deliveries;
mod encoding;
mod messages;
mod round_trips;

pub(crate) fn hex(digits: &str) -> Vec<u8> {
    let digits: Vec<u32> = digits.chars().filter_map(|letter| letter.to_digit(16)).collect();
    assert!(digits.len().is_multiple_of(2));
    digits.chunks(2).map(|pair| (pair[0] << 4 | pair[1]) as u8).collect()
}

fn written(write: impl FnOnce(&mut crate::amqp10::Writer<'_>)) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(&mut crate::amqp10::Writer::new(&mut bytes));
    bytes
}
