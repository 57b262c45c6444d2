//! Numbers and section marks, from text or from binary data.

use std::str::FromStr;

use super::error::{Fault, Place};

/// How a binary file stores its numbers.
#[derive(Clone, Copy)]
struct Binary {
    big_endian: bool,
    size_bytes: usize,
}

pub struct Cursor<'a> {
    bytes: &'a [u8],
    at: usize,
    binary: Option<Binary>,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        Self {
            bytes,
            at: 0,
            binary: None,
        }
    }

    /// Reads the integer 1 that shows the byte order, and takes numbers as binary from here on.
    pub fn start_binary(&mut self, size_bytes: usize) -> Result<(), Fault> {
        let big_endian = match self.take(4, "the byte order mark")? {
            [1, 0, 0, 0] => false,
            [0, 0, 0, 1] => true,
            _ => return Err(self.fault("the byte order mark is corrupt")),
        };
        self.binary = Some(Binary {
            big_endian,
            size_bytes,
        });
        Ok(())
    }

    pub fn is_binary(&self) -> bool {
        self.binary.is_some()
    }

    pub fn offset(&self) -> usize {
        self.at
    }

    pub fn place(&self, offset: usize) -> Place {
        match self.binary {
            Some(_) => Place::Byte(offset),
            None => Place::Line(1 + self.bytes[..offset].iter().filter(|&&b| b == b'\n').count()),
        }
    }

    pub fn fault(&self, cause: impl Into<String>) -> Fault {
        Fault::at(self.at, cause)
    }

    /// The next run of characters without white space. It is empty at the end of the file.
    pub fn word(&mut self) -> &'a [u8] {
        self.skip_while(u8::is_ascii_whitespace);
        self.skip_while(|b| !b.is_ascii_whitespace())
    }

    /// Steps over the end of a line, on which nothing else may stand.
    pub fn end_line(&mut self) -> Result<(), Fault> {
        self.skip_while(|&b| b != b'\n' && b.is_ascii_whitespace());
        match self.bytes.get(self.at) {
            Some(b'\n') => self.at += 1,
            None => {}
            Some(_) => {
                let word = self.word();
                return Err(self.unexpected("the end of the line", word));
            }
        }
        Ok(())
    }

    pub fn rest_of_line(&mut self) -> &'a [u8] {
        self.skip_while(|&b| b != b'\n')
    }

    /// Ends a node or an element, and returns an offset within it.
    pub fn end_record(&mut self) -> Result<usize, Fault> {
        let offset = self.at;
        if !self.is_binary() {
            self.end_line()?;
        }
        Ok(offset)
    }

    /// Reads the mark that must end section `name` here.
    pub fn end_section(&mut self, name: &[u8]) -> Result<(), Fault> {
        let (mark, word) = (end_mark(name), self.word());
        if word == mark {
            return Ok(());
        }
        Err(self.unexpected(&excerpt(&mark), word))
    }

    /// Steps over the rest of section `name`.
    pub fn skip_section(&mut self, name: &[u8]) -> Result<(), Fault> {
        let mark = end_mark(name);
        let distance = memchr::memmem::find(&self.bytes[self.at..], &mark).ok_or_else(|| {
            self.fault(format!(
                "the file is cut off: {} is missing",
                excerpt(&mark)
            ))
        })?;
        self.at += distance + mark.len();
        Ok(())
    }

    /// A number that is text in binary files too.
    pub fn text<T: FromStr>(&mut self, what: &str) -> Result<T, Fault> {
        let word = self.word();
        let number = str::from_utf8(word).ok().and_then(|text| text.parse().ok());
        number.ok_or_else(|| self.unexpected(what, word))
    }

    /// What the format calls an `int`.
    pub fn int(&mut self, what: &str) -> Result<i64, Fault> {
        match self.binary {
            Some(binary) => Ok(i64::from(self.bits(binary, 4, what)? as i32)),
            None => self.text(what),
        }
    }

    /// What the format calls a `size_t`.
    pub fn size(&mut self, what: &str) -> Result<u64, Fault> {
        match self.binary {
            Some(binary) => self.bits(binary, binary.size_bytes, what),
            None => self.digits().map_or_else(|| self.text(what), Ok),
        }
    }

    /// A word of plain digits, if that comes next. Most of a file is such words.
    fn digits(&mut self) -> Option<u64> {
        self.skip_while(u8::is_ascii_whitespace);
        let mut number = 0;
        for (length, byte) in self.bytes[self.at..].iter().take(19).enumerate() {
            if byte.is_ascii_whitespace() {
                self.at += length;
                return Some(number);
            }
            number = 10 * number + u64::from(byte.is_ascii_digit().then(|| byte - b'0')?);
        }
        None
    }

    pub fn real(&mut self, what: &str) -> Result<f64, Fault> {
        match self.binary {
            Some(binary) => self.bits(binary, 8, what).map(f64::from_bits),
            None => self.text(what),
        }
    }

    /// Refuses a `count` of `things`, each of at least `numbers` numbers, that cannot fit in the file.
    pub fn bounded(&self, count: u64, numbers: usize, things: &str) -> Result<usize, Fault> {
        let left = self.bytes.len() - self.at;
        let least_bytes = numbers * if self.is_binary() { 4 } else { 2 };
        if count <= (left / least_bytes) as u64 {
            return Ok(count as usize);
        }
        Err(self.fault(format!(
            "the file is cut off or corrupt: it claims {count} {things}, but only {left} bytes follow"
        )))
    }

    pub fn unexpected(&self, what: &str, word: &[u8]) -> Fault {
        if self.at == self.bytes.len() {
            return self.cut_off(what);
        }
        self.fault(format!("expected {what}, but found `{}`", excerpt(word)))
    }

    fn cut_off(&self, what: &str) -> Fault {
        self.fault(format!("the file is cut off: expected {what}"))
    }

    fn bits(&mut self, binary: Binary, length: usize, what: &str) -> Result<u64, Fault> {
        let bytes = self.take(length, what)?.iter();
        let shift_in = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        Ok(if binary.big_endian {
            bytes.fold(0, shift_in)
        } else {
            bytes.rfold(0, shift_in)
        })
    }

    fn take(&mut self, length: usize, what: &str) -> Result<&'a [u8], Fault> {
        let bytes = self
            .bytes
            .get(self.at..self.at + length)
            .ok_or_else(|| self.cut_off(what))?;
        self.at += length;
        Ok(bytes)
    }

    fn skip_while(&mut self, skip: impl Fn(&u8) -> bool) -> &'a [u8] {
        let rest = &self.bytes[self.at..];
        let length = rest.iter().position(|b| !skip(b)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }
}

fn end_mark(name: &[u8]) -> Vec<u8> {
    [b"$End", name].concat()
}

/// The start of a word from the file, safe to print.
fn excerpt(word: &[u8]) -> String {
    word[..word.len().min(32)].escape_ascii().to_string()
}
