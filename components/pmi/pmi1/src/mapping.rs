//! `PMI_process_mapping`: which ranks share a node.

/// The node of each of `size` ranks, from text such as `(vector,(0,2,4),(2,1,3))`.
///
/// A block is a first node, a number of nodes, and the ranks on each. The blocks repeat until
/// every rank has a node.
pub fn parse(text: &str, size: usize) -> Option<Vec<u32>> {
    let blocks = text.strip_prefix("(vector,(")?.strip_suffix("))")?;
    let mut nodes = Vec::new();
    for block in blocks.split("),(") {
        let numbers: Option<Vec<u32>> = block.split(',').map(|word| word.parse().ok()).collect();
        let [first, count, each @ 1..=u32::MAX] = numbers?[..] else { return None };
        let ranks = (first..first.checked_add(count)?)
            .flat_map(|node| std::iter::repeat_n(node, each as usize));
        nodes.extend(ranks.take(size - nodes.len()));
    }
    (!nodes.is_empty()).then(|| nodes.iter().copied().cycle().take(size).collect())
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn blocks_repeat_and_are_cut_short() {
        assert_eq!(parse("(vector,(0,2,2),(2,2,1))", 6).unwrap(), [0, 0, 1, 1, 2, 3]);
        assert_eq!(parse("(vector,(0,2,1))", 5).unwrap(), [0, 1, 0, 1, 0]);
        assert_eq!(parse("(vector,(0,4000000000,4000000000))", 2).unwrap(), [0, 0]);
    }

    #[test]
    fn nonsense_is_no_mapping() {
        let blocks = ["", "0,1", "0,0,1", "0,1,0", "0,1,1,1", "a,b,c", "-1,1,1", "4294967295,2,1"];
        for block in blocks {
            assert_eq!(parse(&format!("(vector,({block}))"), 2), None, "{block}");
        }
        assert_eq!(parse("unknown", 2), None);
    }
}
