//! Writes and checks the content of a region.

use trace::script::{Content, payload_byte};

/// With `flip` 0xff, every byte is written wrong.
pub fn fill(bytes: &mut [u8], content: &Content, round: u32, flip: u8) {
    match *content {
        Content::Bytes { seed, start, mask } => {
            for (at, byte) in bytes.iter_mut().enumerate() {
                *byte = payload_byte(seed.wrapping_add(round), start + at as u64) & mask ^ flip;
            }
        }
        Content::Numbers { number, ref values } => {
            let period = values.iter().flat_map(|&value| number.encode(value));
            let period: Vec<u8> = period.map(|byte| byte ^ flip).collect();
            bytes
                .chunks_mut(period.len())
                .for_each(|chunk| chunk.copy_from_slice(&period[..chunk.len()]));
        }
    }
}

/// An error says where the bytes first differ from the content. `scratch` is only room to work in.
pub fn check(
    bytes: &[u8],
    content: &Content,
    round: u32,
    scratch: &mut Vec<u8>,
) -> Result<(), String> {
    scratch.resize(bytes.len().max(scratch.len()), 0);
    let expected = &mut scratch[..bytes.len()];
    fill(expected, content, round, 0);
    if bytes == expected {
        return Ok(());
    }
    let width = match content {
        Content::Bytes { .. } => 1,
        Content::Numbers { number, .. } => number.bytes(),
    };
    let pairs = bytes.chunks(width).zip(expected.chunks(width)).enumerate();
    let mut wrong = pairs.filter(|(_, (found, expected))| found != expected);
    let (at, (found, expected)) = wrong.next().expect("they differ");
    let what = match content {
        Content::Bytes { .. } => format!(
            "byte {at} is {:#04x} and should be {:#04x}",
            found[0], expected[0]
        ),
        Content::Numbers { number, .. } => format!(
            "value {at} is {} and should be {}",
            number.show(found),
            number.show(expected)
        ),
    };
    Err(format!(
        "{what}; {} of {} are wrong",
        1 + wrong.count(),
        bytes.len() / width
    ))
}
