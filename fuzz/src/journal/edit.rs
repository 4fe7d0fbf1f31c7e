//! The ways in which an input changes the files.

use super::sample::File;

pub struct Edit {
    file: usize,
    /// Which of the file's landmarks the distance counts from.
    landmark: usize,
    distance: usize,
    change: Change,
}

enum Change {
    Flip([u8; 8]),
    Cut,
    Remove,
    /// Bytes from another place land here, as after a misdirected write.
    Stray {
        file: usize,
        from: usize,
        size: usize,
    },
    Overwrite([u8; 8]),
    /// One of the numbers in the file's name.
    Renumber(u64),
}

impl Edit {
    /// Only a forger chooses values: the fuzzer would learn the checksums from the store's comparisons.
    pub fn read(input: [u8; 12], is_forgery: bool) -> Self {
        let [kind, file, landmark, distance, value @ ..] = input;
        let number = |at: usize| usize::from(u16::from_le_bytes([value[at], value[at + 1]]));
        let change = match kind % if is_forgery { 8 } else { 4 } {
            0 => Change::Flip(value),
            1 => Change::Cut,
            2 => Change::Remove,
            3 => Change::Stray { file: number(0), from: number(2), size: number(4) },
            4 => Change::Renumber(u64::from_le_bytes(value)),
            _ => Change::Overwrite(value),
        };
        Self { file: file.into(), landmark: landmark.into(), distance: distance.into(), change }
    }

    pub fn apply(self, files: &mut Vec<File>) {
        let (count, index) = (files.len(), self.file % files.len());
        let at = files[index].seals.landmark(self.landmark) + self.distance;
        let at = at.min(files[index].bytes.len());
        match self.change {
            Change::Flip(mask) => {
                files[index].bytes[at..].iter_mut().zip(mask).for_each(|(byte, bits)| *byte ^= bits)
            }
            Change::Cut => files[index].bytes.truncate(at),
            Change::Remove => drop(files.remove(index)),
            Change::Stray { file, from, size } => {
                let stray: Vec<u8> =
                    files[file % count].bytes.iter().skip(from).take(size).copied().collect();
                overwrite(&mut files[index].bytes[at..], &stray);
            }
            Change::Overwrite(value) => overwrite(&mut files[index].bytes[at..], &value),
            Change::Renumber(number) => {
                let mut words: Vec<_> = files[index].name.split('-').map(String::from).collect();
                let word = self.landmark % words.len();
                words[word] =
                    if words[word].len() == 10 { format!("{number:010}") } else { number.to_string() };
                files[index].name = words.join("-");
            }
        }
    }
}

fn overwrite(bytes: &mut [u8], with: &[u8]) {
    let size = bytes.len().min(with.len());
    bytes[..size].copy_from_slice(&with[..size]);
}
