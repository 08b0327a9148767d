//! A session's configuration. It follows transactions: a rollback undoes SET, and any end undoes
//! SET LOCAL.

mod statements;
mod table;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lakeyard_sql::redshift::Case;
use lakeyard_sql::{DateOrder, DateStyle, Error, Facts, IntervalStyle, Result, SeededRandom, Zone};
use lakeyard_warehouse::{Catalog, Oid};

pub(crate) use self::statements::{assignment, parse_reset, parse_set, parse_show, parse_use};
use self::table::{Kind, LEVELS, PARAMETERS, Parameter};
use crate::fail;

const VARIABLES_MAX: usize = 1000;
const REPORTED: [&str; 11] = [
    "application_name",
    "client_encoding",
    "DateStyle",
    "integer_datetimes",
    "IntervalStyle",
    "is_superuser",
    "server_encoding",
    "server_version",
    "session_authorization",
    "standard_conforming_strings",
    "TimeZone",
];

/// Whether SET takes the name.
pub fn is_setting(name: &str) -> bool {
    is_variable(name) || table::find(name).is_some_and(|it| !matches!(it.kind, Kind::Fixed))
}

/// A session's context variable has a name of two parts.
fn is_variable(name: &str) -> bool {
    let is_part = |part: &str| !part.is_empty() && !part.contains('.');
    name.split_once('.').is_some_and(|(first, second)| is_part(first) && is_part(second))
}

fn unknown(name: &str) -> Error {
    Error::state("42704", format!("unrecognized configuration parameter \"{name}\""))
}

#[derive(Clone)]
pub(crate) struct Settings {
    /// The session's user, whom SET SESSION AUTHORIZATION changes.
    pub user: Oid,
    /// What USE changes.
    pub database: Oid,
    /// Those that were set.
    values: BTreeMap<&'static str, String>,
    variables: BTreeMap<String, String>,
    // What follows from the values.
    pub search_path: Vec<String>,
    pub case: Case,
    pub facts: Facts,
    pub statement_timeout: Option<Duration>,
}

impl Settings {
    pub fn new(user: Oid, database: Oid) -> Self {
        Self {
            user,
            database,
            values: BTreeMap::new(),
            variables: BTreeMap::new(),
            search_path: vec!["$user".into(), "public".into()],
            case: Case::Folded,
            facts: Facts::default(),
            statement_timeout: None,
        }
    }

    fn value(&self, parameter: &Parameter) -> &str {
        self.values.get(parameter.name).map_or(parameter.default, String::as_str)
    }

    /// The value of a parameter that the code names.
    pub fn text(&self, name: &str) -> &str {
        table::find(name).map_or("", |parameter| self.value(parameter))
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.text(name) == "on"
    }

    pub fn is_read_only(&self) -> bool {
        let own = self.values.get("transaction_read_only");
        own.or(self.values.get("default_transaction_read_only")).is_some_and(|it| it == "on")
    }

    /// INFO always reaches the client.
    pub fn shows_notices(&self, severity: &str) -> bool {
        let rank = |level: &str| LEVELS.iter().position(|it| it.eq_ignore_ascii_case(level));
        severity == "INFO" || rank(severity) >= rank(self.text("client_min_messages"))
    }

    pub fn show(&self, name: &str, catalog: &Catalog) -> Result<String> {
        let Some(parameter) = table::find(name) else {
            return self.variables.get(&name.to_lowercase()).cloned().ok_or_else(|| unknown(name));
        };
        let switch = |is_on| if is_on { "on" } else { "off" };
        let user = catalog.user(self.user);
        Ok(String::from(match parameter.name {
            "session_authorization" => user.map_or("", |user| &user.name),
            "is_superuser" => switch(user.is_some_and(|user| user.is_superuser)),
            "transaction_read_only" => switch(self.is_read_only()),
            _ => self.value(parameter),
        }))
    }

    pub fn all(&self, catalog: &Catalog) -> Vec<(String, String)> {
        let shown = |name: &str| Some((name.to_lowercase(), self.show(name, catalog).ok()?));
        PARAMETERS.iter().filter_map(|parameter| shown(parameter.name)).collect()
    }

    pub fn reported(&self, catalog: &Catalog) -> Vec<(&'static str, String)> {
        REPORTED
            .into_iter()
            .filter_map(|name| Some((name, self.show(name, catalog).ok()?)))
            .collect()
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        if let Some(parameter) = table::find(name) {
            self.values.insert(parameter.name, parameter.accept(value, self.value(parameter))?);
            if parameter.name == "seed" {
                self.facts.random =
                    self.text("seed").parse().ok().map(SeededRandom::new).transpose()?;
            }
            return self.derive();
        }
        if !is_variable(name) {
            return Err(unknown(name));
        }
        table::check_length(name, value)?;
        self.variables.insert(name.to_lowercase(), value.into());
        if self.variables.len() > VARIABLES_MAX {
            fail!("54000", "a session cannot have more than {VARIABLES_MAX} context variables");
        }
        Ok(())
    }

    fn reset(&mut self, name: &str, defaults: &Self) -> Result<()> {
        let Some(parameter) = table::find(name) else {
            let default = defaults.variables.get(&name.to_lowercase());
            return self.set(name, default.map_or("", String::as_str));
        };
        if let Kind::Fixed = parameter.kind {
            fail!("55P02", "parameter \"{name}\" cannot be changed");
        }
        self.values.remove(parameter.name);
        self.values
            .extend(defaults.values.get(parameter.name).map(|it| (parameter.name, it.clone())));
        self.derive()
    }

    fn derive(&mut self) -> Result<()> {
        let is_sensitive = self.is_on("enable_case_sensitive_identifier");
        let keeps_case = is_sensitive || !self.is_on("downcase_delimited_identifier");
        self.case = if keeps_case { Case::Sensitive } else { Case::Folded };
        self.search_path = schema_list(self.text("search_path"))?;
        let timeout_ms = self.text("statement_timeout").parse().unwrap_or(0);
        self.statement_timeout = (timeout_ms > 0).then(|| Duration::from_millis(timeout_ms));
        let (style, order) = self.text("DateStyle").split_once(", ").unwrap_or_default();
        self.facts = Facts {
            zone: Zone::redshift_setting(self.text("TimeZone"))?,
            extra_float_digits: self.text("extra_float_digits").parse().unwrap_or(0),
            date_style: match style {
                "SQL" => DateStyle::Sql,
                "Postgres" => DateStyle::Postgres,
                "German" => DateStyle::German,
                _ => DateStyle::Iso,
            },
            date_order: match order {
                "DMY" => DateOrder::Dmy,
                "YMD" => DateOrder::Ymd,
                _ => DateOrder::Mdy,
            },
            interval_style: match self.text("IntervalStyle") {
                "postgres_verbose" => IntervalStyle::PostgresVerbose,
                "sql_standard" => IntervalStyle::SqlStandard,
                _ => IntervalStyle::Postgres,
            },
            is_super_case_sensitive: keeps_case
                || self.is_on("enable_case_sensitive_super_attribute"),
            cast_super_null_on_error: self.is_on("cast_super_null_on_error"),
            navigate_super_null_on_error: self.is_on("navigate_super_null_on_error"),
            parse_super_null_on_error: self.is_on("parse_super_null_on_error"),
            json_parse_dedup_attributes: self.is_on("json_parse_dedup_attributes"),
            json_parse_truncate_strings: self.is_on("json_parse_truncate_strings"),
            default_array_search_null_handling: self.is_on("default_array_search_null_handling"),
            random: self.facts.random.take(),
            ..Facts::default()
        };
        Ok(())
    }
}

/// Names with commas between. One in double quotes keeps its case, commas and spaces.
fn schema_list(text: &str) -> Result<Vec<String>> {
    let (mut names, mut name, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut characters = text.chars().chain([',']).peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' if is_quoted && characters.next_if_eq(&'"').is_some() => name.push('"'),
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => name.push(character),
            ',' => names.extend(Some(std::mem::take(&mut name)).filter(|name| !name.is_empty())),
            _ if character.is_whitespace() => {}
            _ => name.push(character.to_ascii_lowercase()),
        }
    }
    if is_quoted {
        fail!("22023", "invalid value for parameter \"search_path\": \"{text}\"");
    }
    Ok(names)
}

pub(crate) struct Layers {
    pub current: Arc<Settings>,
    /// What a commit leaves: `current` without SET LOCAL.
    lasting: Arc<Settings>,
    /// What a rollback leaves.
    committed: Arc<Settings>,
    /// What RESET gives: the user's and the connection's own.
    defaults: Arc<Settings>,
}

impl Layers {
    pub fn new(settings: Settings) -> Self {
        let defaults = Arc::new(settings);
        let layer = || defaults.clone();
        Self { current: layer(), lasting: layer(), committed: layer(), defaults }
    }

    /// `edit` gets the settings to change, and the defaults.
    fn change(
        &mut self,
        is_local: bool,
        edit: impl Fn(&mut Settings, &Settings) -> Result<()>,
    ) -> Result<()> {
        let edited = |settings: &Settings| {
            let mut settings = settings.clone();
            edit(&mut settings, &self.defaults).map(|()| Arc::new(settings))
        };
        let current = edited(&self.current)?;
        if !is_local {
            self.lasting = edited(&self.lasting)?;
        }
        self.current = current;
        Ok(())
    }

    /// With no value, resets.
    pub fn set(&mut self, name: &str, value: Option<&str>, is_local: bool) -> Result<()> {
        let is_local = is_local || name.eq_ignore_ascii_case("transaction_read_only");
        self.change(is_local, |settings, defaults| match value {
            Some(value) => settings.set(name, value),
            None => settings.reset(name, defaults),
        })
    }

    /// SET LOCAL outlasts a commit that leaves its block open, such as TRUNCATE's.
    pub fn commit(&mut self, block_goes_on: bool) {
        self.committed = self.lasting.clone();
        if !block_goes_on {
            self.current = self.lasting.clone();
        }
    }

    pub fn roll_back(&mut self) {
        (self.current, self.lasting) = (self.committed.clone(), self.committed.clone());
    }
}
