//! What a process publishes about itself: named pieces of bytes.

use mortise_abi::Class;
use mortise_plugin::Result;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Card(Vec<(String, Vec<u8>)>);

impl Card {
    pub fn add(&mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) {
        self.0.push((name.into(), value.into()));
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| &value[..])
    }

    /// The pieces whose names start with `prefix`, without it.
    pub fn below<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        self.0
            .iter()
            .filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, &value[..])))
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for field in self.0.iter().flat_map(|(name, value)| [name.as_bytes(), value]) {
            bytes.extend((field.len() as u32).to_le_bytes());
            bytes.extend(field);
        }
        bytes
    }

    pub fn decode(mut bytes: &[u8]) -> Result<Self> {
        let mut card = Self::default();
        while !bytes.is_empty() {
            let (Some(name), Some(value)) = (field(&mut bytes), field(&mut bytes)) else {
                return Err(Class::INTERN.error("a peer's contact card is cut short"));
            };
            card.add(String::from_utf8_lossy(name), value);
        }
        Ok(card)
    }
}

fn field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?);
    bytes.split_off(..len as usize)
}

#[cfg(test)]
mod tests {
    use super::Card;

    #[test]
    fn a_card_survives_encoding_and_a_cut_one_is_refused() {
        let mut card = Card::default();
        card.add("btl/a", [1, 2, 3]);
        card.add("empty", []);
        let bytes = card.encode();
        assert_eq!(Card::decode(&bytes).unwrap(), card);
        assert!(Card::decode(&bytes[..bytes.len() - 1]).is_err());
    }
}
