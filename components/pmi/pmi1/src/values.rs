//! Bytes as short pieces of text without spaces or `=`. Each piece ends in a mark that says
//! whether another follows.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use mortise_sdk::Result;

use crate::link::failure;

const MORE: char = '+';
const LAST: char = '.';

/// Pieces of at most `limit` characters.
pub fn split(value: &[u8], limit: usize) -> Result<Vec<String>> {
    let bytes_per_piece = limit.saturating_sub(1) / 4 * 3;
    if bytes_per_piece == 0 {
        return Err(failure(format!("it takes values of only {limit} characters")));
    }
    let (whole, last) = value.split_at(value.len() - value.len() % bytes_per_piece);
    let pieces = whole.chunks(bytes_per_piece).map(|bytes| (bytes, MORE)).chain([(last, LAST)]);
    Ok(pieces.map(|(bytes, mark)| format!("{}{mark}", BASE64.encode(bytes))).collect())
}

/// The value whose pieces `piece` gives by index.
pub fn join(mut piece: impl FnMut(usize) -> Result<String>) -> Result<Vec<u8>> {
    let mut value = Vec::new();
    for index in 0.. {
        let text = piece(index)?;
        let garbled = || failure(format!("it garbled a value into `{text:.80}`"));
        let encoded = text.strip_suffix([MORE, LAST]).ok_or_else(garbled)?;
        BASE64.decode_vec(encoded, &mut value).map_err(|_| garbled())?;
        if text.ends_with(LAST) {
            break;
        }
    }
    Ok(value)
}

/// A name as one piece, which is never empty.
pub fn word(name: &str) -> String {
    format!("{}{LAST}", BASE64.encode(name))
}

pub fn from_word(word: &str) -> Option<Vec<u8>> {
    BASE64.decode(word.strip_suffix(LAST)?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_comes_back_from_pieces_within_the_limit() {
        let bytes: Vec<u8> = (0..=255).collect();
        for (len, limit) in (0..=256).flat_map(|len| [5, 6, 63, 900].map(|limit| (len, limit))) {
            let pieces = split(&bytes[..len], limit).unwrap();
            assert!(pieces.iter().all(|piece| piece.len() <= limit && !piece.contains([' ', '='])));
            assert_eq!(join(|index| Ok(pieces[index].clone())).unwrap(), bytes[..len]);
        }
    }

    #[test]
    fn a_truncated_piece_is_an_error() {
        assert!(join(|_| Ok("AAAA".into())).is_err());
    }
}
