//! Numbers from text and from bytes.

use halogrid_cell::arrays::tabulate;

/// A real number, whose exponent may begin with Fortran's `D`.
#[inline]
pub(super) fn real(word: &[u8]) -> Option<f64> {
    fast_float2::parse(word).ok().or_else(|| {
        let with_e = word.iter().map(|&byte| if matches!(byte, b'd' | b'D') { b'e' } else { byte });
        fast_float2::parse(Vec::from_iter(with_e)).ok()
    })
}

/// The number of a node, an element or a set.
#[inline]
pub(super) fn id(word: &[u8]) -> Option<u32> {
    let digits = word.strip_prefix(b"+").unwrap_or(word);
    leading_id(digits).filter(|&(_, len)| len == digits.len()).map(|(id, _)| id)
}

/// The one at the start of `text`, and its length.
#[inline(always)]
pub(super) fn leading_id(text: &[u8]) -> Option<(u32, usize)> {
    const MAX_DIGITS: usize = 19;
    let (mut value, mut len) = (0_u64, 0);
    while let Some(digit @ b'0'..=b'9') = text.get(len) {
        (value, len) = (value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0')), len + 1);
    }
    Some((u32::try_from(value).ok().filter(|_| (1..=MAX_DIGITS).contains(&len))?, len))
}

/// All numbers of a text, which blanks separate.
pub(super) fn reals(mut text: &[u8]) -> Option<Vec<f64>> {
    let mut values = Vec::new();
    loop {
        text = text.trim_ascii_start();
        if text.is_empty() {
            return Some(values);
        }
        let (value, len) = leading_real(text)?;
        values.push(value);
        text = &text[len..];
    }
}

/// The number at the start of `text` and its length, if a blank or the end follows it.
#[inline(always)]
pub(super) fn leading_real(text: &[u8]) -> Option<(f64, usize)> {
    let is_whole_word = |&(_, len): &(f64, usize)| text.get(len).is_none_or(u8::is_ascii_whitespace);
    let whole = leading_id(text).map(|(id, len)| (id.into(), len));
    whole.filter(is_whole_word).or_else(|| fast_float2::parse_partial(text).ok().filter(is_whole_word))
}

/// A type of binary numbers.
#[derive(Clone, Copy)]
pub(super) enum NumberType {
    Signed(usize),
    Unsigned(usize),
    Float(usize),
}

impl NumberType {
    /// From its name in either of VTK's formats.
    pub(super) fn named(name: &[u8]) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        Some(match name.strip_prefix(b"vtktype").unwrap_or(&name) {
            b"int8" | b"char" | b"signed_char" => Self::Signed(1),
            b"int16" | b"short" => Self::Signed(2),
            b"int32" | b"int" | b"vtkidtype" => Self::Signed(4),
            b"int64" | b"long" => Self::Signed(8),
            b"uint8" | b"unsigned_char" => Self::Unsigned(1),
            b"uint16" | b"unsigned_short" => Self::Unsigned(2),
            b"uint32" | b"unsigned_int" => Self::Unsigned(4),
            b"uint64" | b"unsigned_long" => Self::Unsigned(8),
            b"float32" | b"float" => Self::Float(4),
            b"float64" | b"double" => Self::Float(8),
            _ => return None,
        })
    }

    pub(super) fn is_integer(self) -> bool {
        !matches!(self, Self::Float(_))
    }

    pub(super) fn size(self) -> usize {
        let (Self::Signed(size) | Self::Unsigned(size) | Self::Float(size)) = self;
        size
    }

    /// One number from its bytes. Whole numbers are exact up to 2⁵³, which no count or index reaches.
    #[inline]
    pub(super) fn value(self, bytes: &[u8], is_big_endian: bool) -> f64 {
        let push = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        let bits = if is_big_endian { bytes.iter().fold(0, push) } else { bytes.iter().rfold(0, push) };
        match self {
            Self::Signed(size) => ((bits << (64 - 8 * size)) as i64 >> (64 - 8 * size)) as f64,
            Self::Unsigned(_) => bits as f64,
            Self::Float(4) => f32::from_bits(bits as u32).into(),
            Self::Float(_) => f64::from_bits(bits),
        }
    }

    pub(super) fn decode(self, bytes: &[u8], is_big_endian: bool) -> Vec<f64> {
        let size = self.size();
        tabulate(bytes.len() / size, |index| self.value(&bytes[index * size..][..size], is_big_endian))
    }
}
