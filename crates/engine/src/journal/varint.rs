//! Unsigned integers in as few bytes as they need: seven bits a byte, lowest first (LEB128).

const MORE: u8 = 0x80;

#[inline]
pub(crate) fn write(out: &mut Vec<u8>, value: u64) {
    emit(value, |byte| out.push(byte));
}

#[inline]
pub(crate) fn emit(mut value: u64, mut push: impl FnMut(u8)) {
    while value >= u64::from(MORE) {
        push(value as u8 | MORE);
        value >>= 7;
    }
    push(value as u8);
}

pub(crate) fn count(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&byte| byte & MORE == 0).count()
}

#[inline]
pub(crate) fn read(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & !MORE) << shift;
        if byte & MORE == 0 {
            return Some(value);
        }
    }
    None
}
