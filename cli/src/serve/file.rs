//! A configuration file, whose errors name their line.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;

pub struct File<'a> {
    path: &'a Path,
    text: String,
}

impl<'a> File<'a> {
    /// Reads UTF-8, or UTF-16 with its byte order mark.
    pub fn read(path: &'a Path) -> Result<Self> {
        let bytes = std::fs::read(path).with_context(|| path.display().to_string())?;
        let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
        let text = text.into_owned();
        let file = Self { path, text };
        if is_damaged {
            let at = file.text.find(char::REPLACEMENT_CHARACTER);
            bail!(
                "{}: this is not UTF-8; save the file as that",
                file.place(at)
            );
        }
        Ok(file)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let is_named_json = self.path.extension().is_some_and(|it| it == "json");
        if is_named_json || self.text.trim_start().starts_with('{') {
            let describe = |error| anyhow!("{}: {error}", self.path.display());
            let mut json = serde_json::Deserializer::from_str(&self.text);
            let value = serde_path_to_error::deserialize(&mut json);
            let value = value.map_err(|error| describe(error.to_string()))?;
            json.end().map_err(|error| describe(error.to_string()))?;
            return Ok(value);
        }
        let describe = |key: String, error: &toml::de::Error| {
            let place = self.place(error.span().map(|span| span.start));
            anyhow!("{place}: {key}{}", error.message())
        };
        let toml = toml::Deserializer::parse(&self.text);
        let toml = toml.map_err(|error| describe(String::new(), &error))?;
        serde_path_to_error::deserialize(toml)
            .map_err(|error| describe(format!("{}: ", error.path()), error.inner()))
    }

    fn place(&self, offset: Option<usize>) -> String {
        let path = self.path.display();
        match offset.and_then(|offset| self.text.get(..offset)) {
            Some(before) => format!("{path}, line {}", before.matches('\n').count() + 1),
            None => path.to_string(),
        }
    }
}
