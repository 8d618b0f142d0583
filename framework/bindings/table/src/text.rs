//! The syntax that the table's files share.

/// The rows of a file. `#` starts a comment, and an indented line continues the row above it.
pub fn rows(file: &str) -> Vec<String> {
    let mut rows: Vec<String> = Vec::new();
    for line in file.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match rows.last_mut() {
            Some(row) if line.starts_with(' ') => *row += &format!(" {}", line.trim()),
            _ => rows.push(line.to_owned()),
        }
    }
    rows
}

/// Splits `head(inside)tail` at the outermost parentheses.
pub fn parenthesised(text: &str) -> Option<(&str, &str, &str)> {
    let (head, rest) = text.split_once('(')?;
    let (inside, tail) = rest.rsplit_once(')')?;
    Some((head.trim(), inside, tail.trim()))
}

/// The items of a list with commas between them.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}
