//! Open MPI's JSON format: for each collective, blocks of rules by communicator.

use jsonc_parser::Scanner;
use jsonc_parser::ast::{Object, Value};
use jsonc_parser::common::Ranged;
use jsonc_parser::errors::ParseError;
use jsonc_parser::tokens::Token;
use mortise_abi::coll::{Knobs, Operation};
use mortise_plugin::Result;

use crate::rule::open_mpi_tuning;
use crate::source::{MAX_DEPTH, Source, TOO_DEEP};
use crate::{Entry, Pick, Range, Rule, When};

pub(crate) fn parse(source: &Source<'_>) -> Result<Vec<Entry>> {
    let reader = Reader(source);
    reader.check_depth()?;
    let parsed = jsonc_parser::parse_to_ast(source.text, &Default::default(), &Default::default());
    let top = parsed.map_err(|error| reader.syntax(&error))?.value;
    let top = top.ok_or_else(|| source.error(0, "it holds only comments"))?;
    let collectives = reader.required(reader.object(&top, "the file")?, "collectives")?;

    let mut entries = Vec::new();
    for collective in &reader.object(collectives, "`collectives`")?.properties {
        let operation = source.operation(collective.start(), collective.name.as_str())?;
        for block in reader.list(&collective.value, operation.name())? {
            let block = reader.object(block, "a block")?;
            let teams = reader.teams(block)?;
            for rule in reader.list(reader.required(block, "rules")?, "rules")? {
                entries.push(reader.rule(operation, &teams, reader.object(rule, "a rule")?)?);
            }
            // A communicator sees only the first block that fits it.
            entries.push(Entry::Stop(operation, teams));
        }
    }
    Ok(entries)
}

struct Reader<'a>(&'a Source<'a>);

impl Reader<'_> {
    /// Runs before the parser, which recurses.
    fn check_depth(&self) -> Result<()> {
        let (mut scanner, mut depth) = (Scanner::new(self.0.text), 0_usize);
        while let Some(token) = scanner.scan().map_err(|error| self.syntax(&error))? {
            match token {
                Token::OpenBrace | Token::OpenBracket => depth += 1,
                Token::CloseBrace | Token::CloseBracket => depth = depth.saturating_sub(1),
                _ => {}
            }
            if depth > MAX_DEPTH {
                return Err(self.0.error(scanner.token_start(), TOO_DEEP));
            }
        }
        Ok(())
    }

    fn syntax(&self, error: &ParseError) -> mortise_plugin::Error {
        self.0.error(error.range().start, error.kind().to_string().to_lowercase())
    }

    fn object<'v>(&self, value: &'v Value<'v>, what: &str) -> Result<&'v Object<'v>> {
        let wrong = || self.0.error(value.start(), format!("{what} must be an object"));
        value.as_object().ok_or_else(wrong)
    }

    fn list<'v>(&self, value: &'v Value<'v>, key: &str) -> Result<&'v [Value<'v>]> {
        let wrong = || self.0.error(value.start(), format!("`{key}` must be a list"));
        Ok(&value.as_array().ok_or_else(wrong)?.elements)
    }

    fn required<'v>(&self, object: &'v Object<'v>, key: &str) -> Result<&'v Value<'v>> {
        let missing = || self.0.error(object.start(), format!("`{key}` is missing"));
        Ok(&object.get(key).ok_or_else(missing)?.value)
    }

    /// The text of a string or a number, or else the value as it is written.
    fn text(&self, value: &Value<'_>) -> String {
        match value {
            Value::StringLit(text) => text.value.trim().to_lowercase(),
            other => self.0.text[other.start()..other.end()].to_owned(),
        }
    }

    fn number<T: TryFrom<u64>>(&self, object: &Object<'_>, key: &str, default: T) -> Result<T> {
        let Some(field) = object.get(key) else { return Ok(default) };
        let text = self.text(&field.value);
        let digits = text.strip_suffix(".0").unwrap_or(&text);
        let number = if text.starts_with("inf") { Some(u64::MAX) } else { digits.parse().ok() };
        number.and_then(|number| number.try_into().ok()).ok_or_else(|| {
            self.0.error(field.start(), format!("`{key}` is `{text}`, which is not a count"))
        })
    }

    fn range(&self, object: &Object<'_>, prefix: &str) -> Result<Range> {
        let min = self.number(object, &format!("{prefix}_min"), 0)?;
        Ok(Range { min, max: self.number(object, &format!("{prefix}_max"), u64::MAX)? })
    }

    fn teams(&self, block: &Object<'_>) -> Result<When> {
        let teams = When { ranks: self.range(block, "comm_size")?, ..When::default() };
        let Some(field) = block.get("comm_rank_distribution") else { return Ok(teams) };
        match &*self.text(&field.value) {
            "any" => Ok(teams),
            "single-node" => Ok(When { nodes: Range::only(1), ..teams }),
            "one-per-node" => Ok(When { ranks_per_node: Range::only(1), ..teams }),
            other => {
                let known = ["any", "single-node", "one-per-node"];
                Err(self.0.unknown(field.start(), "distribution", other, &known))
            }
        }
    }

    fn rule(&self, operation: Operation, teams: &When, rule: &Object<'_>) -> Result<Entry> {
        let when = teams.with_open_mpi_size(operation, self.range(rule, "msg_size")?);
        let written = self.required(rule, "alg")?;
        let text = self.text(written);
        let algorithm = Pick::parse(&text);
        if algorithm == Pick::Any || !matches!(written, Value::StringLit(_) | Value::NumberLit(_)) {
            return Err(self.0.error(written.start(), "`alg` must be a name or a number"));
        }
        if algorithm == Pick::Number(0) || text == "ignore" {
            return Ok(Entry::Stop(operation, when));
        }
        let tuning = open_mpi_tuning(
            operation,
            self.number(rule, "faninout", 0)?,
            self.number(rule, "seg_size", 0)?,
            self.number(rule, "reqs", 0)?,
        );
        let (component, origin) = (self.0.owner.map(String::from), self.0.origin(rule.start()));
        Ok(Entry::Rule(Rule {
            operation,
            when,
            component,
            algorithm,
            tuning,
            demands: Knobs::NONE,
            origin,
        }))
    }
}
