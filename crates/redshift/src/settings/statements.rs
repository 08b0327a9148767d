//! SET, RESET, SHOW and USE.

use async_trait::async_trait;
use lakeyard_sql::redshift::{Cursor, Token, quote_name};
use lakeyard_sql::{Result, Type};

use super::{Settings, table};
use crate::outcome::{Description, Outcome, Rows, text_columns};
use crate::scope::{no_schema, system_schema};
use crate::statement::{Arguments, Command, Effect, Parsed};
use crate::users::user_name;
use crate::{Session, fail};

/// In each, `None` asks for the default.
enum Target {
    Parameter(String, Option<String>),
    All,
    User(Option<String>),
    Database(Option<String>),
}

struct Set {
    tag: &'static str,
    is_local: bool,
    target: Target,
}

fn parameter_name(cursor: &mut Cursor<'_>) -> Result<String> {
    let phrases = [
        ("TIME ZONE", "timezone"),
        ("TRANSACTION ISOLATION LEVEL", "transaction_isolation"),
        ("SESSION AUTHORIZATION", "session_authorization"),
    ];
    if let Some((_, name)) = phrases.iter().find(|(phrase, _)| cursor.take(phrase)) {
        return Ok((*name).into());
    }
    let mut name = cursor.word()?;
    while cursor.take(".") {
        name = format!("{name}.{}", cursor.word()?);
    }
    Ok(name)
}

/// A parameter's name and its value, or `None` for DEFAULT.
pub(crate) fn assignment(cursor: &mut Cursor<'_>) -> Result<(String, Option<String>)> {
    if cursor.take("NAMES") {
        return Ok(("client_encoding".into(), Some(cursor.string()?)));
    }
    let is_phrase = cursor.sees("TIME ZONE");
    let name = parameter_name(cursor)?;
    if !cursor.take("TO|=") && !is_phrase {
        return Err(cursor.unexpected());
    }
    if cursor.take("DEFAULT") || (is_phrase && cursor.take("LOCAL")) {
        return Ok((name, None));
    }
    let is_interval = name == "timezone" && cursor.take("INTERVAL");
    let mut values = cursor.list(|cursor| match cursor.peek() {
        Some((Token::Word | Token::QuotedName, _)) => cursor.word(),
        _ => cursor.string_or_number(),
    })?;
    let value = match name.as_str() {
        "search_path" => {
            let quoted = |it: &String| if it == "$user" { it.clone() } else { quote_name(it) };
            let names = values.iter().filter(|it| !it.is_empty());
            names.map(quoted).collect::<Vec<_>>().join(", ")
        }
        "datestyle" => values.join(", "),
        _ if values.len() > 1 => fail!("22023", "SET {name} takes only one argument"),
        "timezone" => {
            cursor.take("HOUR TO MINUTE");
            let zone = values.swap_remove(0);
            match offset(&zone) {
                Some(offset) => offset,
                None if is_interval => {
                    fail!("22023", "invalid interval value for time zone: \"{zone}\"")
                }
                None => zone,
            }
        }
        _ => values.swap_remove(0),
    };
    Ok((name, Some(value)))
}

/// A span east of Greenwich, such as `-8`, `5:30` or `30 minutes`, in ISO 8601's spelling.
fn offset(text: &str) -> Option<String> {
    let text = text.trim().to_ascii_lowercase();
    let (sign, span) = text.strip_prefix('-').map_or(('+', text.as_str()), |rest| ('-', rest));
    let number =
        |text: &str| text.trim().parse::<f64>().ok().filter(|it| (0.0..1440.0).contains(it));
    let span = span.trim_end_matches('s');
    let minutes = match (span.split_once(':'), span.strip_suffix("minute")) {
        (Some((hours, minutes)), _) => number(hours)? * 60.0 + number(minutes)?,
        (None, Some(minutes)) => number(minutes)?,
        (None, None) => number(span.trim_end_matches("hour"))? * 60.0,
    } as u32;
    Some(format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60))
}

pub(crate) fn parse_set(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("SET")?;
    let is_local = cursor.take("LOCAL");
    if !is_local && !cursor.sees("SESSION AUTHORIZATION") {
        cursor.take("SESSION");
    }
    cursor.refuse("SET", &["ROLE", "CONSTRAINTS"])?;
    let target = if cursor.take("SESSION AUTHORIZATION") || cursor.take("SESSION_AUTHORIZATION") {
        cursor.take("TO|=");
        let name = |cursor: &mut Cursor<'_>| cursor.string().or_else(|_| user_name(cursor));
        Target::User((!cursor.take("DEFAULT")).then(|| name(cursor)).transpose()?)
    } else {
        let (name, value) = assignment(cursor)?;
        Target::Parameter(name, value)
    };
    Ok(Box::new(Set { tag: "SET", is_local, target }))
}

pub(crate) fn parse_reset(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("RESET")?;
    let target = match parameter_name(cursor)?.as_str() {
        "all" => Target::All,
        "use" => Target::Database(None),
        "session_authorization" => Target::User(None),
        name => Target::Parameter(name.into(), None),
    };
    Ok(Box::new(Set { tag: "RESET", is_local: false, target }))
}

pub(crate) fn parse_use(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("USE")?;
    Ok(Box::new(Set {
        tag: "USE",
        is_local: false,
        target: Target::Database(Some(cursor.name()?)),
    }))
}

impl Session {
    /// With no value, resets.
    pub(crate) fn set_setting(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        self.shared.state.lock().settings.set(name, value, false)
    }

    pub(crate) fn set_local(&mut self, name: &str, value: &str) -> Result<()> {
        self.shared.state.lock().settings.set(name, Some(value), true)
    }

    fn change_settings(
        &self,
        is_local: bool,
        edit: impl Fn(&mut Settings, &Settings),
    ) -> Result<()> {
        self.shared.state.lock().settings.change(is_local, |settings, defaults| {
            edit(settings, defaults);
            Ok(())
        })
    }

    fn check_search_path(&mut self) -> Result<()> {
        let scope = self.scope();
        for name in &scope.settings.search_path {
            let is_special = system_schema(name).is_some()
                || ["$user", "public", "pg_temp"].contains(&name.as_str());
            if !is_special && scope.find_schema(None, name)?.is_none() {
                return Err(no_schema(name));
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Command for Set {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let (scope, is_local) = (session.scope(), self.is_local);
        let (login, database) = (scope.shared.login.oid, scope.shared.database.oid);
        match &self.target {
            Target::Parameter(name, value) => {
                scope.shared.state.lock().settings.set(name, value.as_deref(), is_local)?;
                if name == "search_path" && value.is_some() {
                    session.check_search_path()?;
                }
            }
            Target::All => session.change_settings(false, |settings, defaults| {
                let (user, database) = (settings.user, settings.database);
                *settings = Settings { user, database, ..defaults.clone() };
            })?,
            Target::User(name) => {
                let user = name.as_ref().map(|name| scope.user_named(name)).transpose()?;
                let user = user.map_or(login, |user| user.oid);
                let may =
                    user == login || scope.catalog.user(login).is_some_and(|it| it.is_superuser);
                if !may || session.current.nesting > 0 {
                    fail!("42501", "permission denied to set session authorization");
                }
                session.change_settings(is_local, |settings, _| settings.user = user)?;
            }
            Target::Database(name) => {
                let named = name.as_ref().map(|name| scope.database_named(name)).transpose()?;
                let database = named.map_or(database, |database| database.oid);
                session.change_settings(false, |settings, _| settings.database = database)?;
            }
        }
        Ok(Outcome::done(self.tag))
    }
}

/// With no name, all.
struct Show(Option<String>);

pub(crate) fn parse_show(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("SHOW")?;
    cursor.refuse("SHOW", &["MODEL", "DATASHARES", "POLICIES", "TEMPLATE", "TEMPLATES"])?;
    Ok(Box::new(Show(Some(parameter_name(cursor)?).filter(|name| name != "all"))))
}

impl Show {
    fn headings(&self) -> Vec<&str> {
        match &self.0 {
            Some(name) => vec![table::find(name).map_or(name, |parameter| parameter.name)],
            None => vec!["name", "setting"],
        }
    }
}

#[async_trait]
impl Command for Show {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    async fn describe(&self, _: &mut Session, declared: &[Option<Type>]) -> Result<Description> {
        Ok(Description::new(declared, Some(text_columns(&self.headings()).into())))
    }

    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let scope = session.scope();
        let rows = match &self.0 {
            Some(name) => vec![vec![Some(scope.settings.show(name, &scope.catalog)?)]],
            None => {
                let all = scope.settings.all(&scope.catalog).into_iter();
                all.map(|(name, value)| vec![Some(name), Some(value)]).collect()
            }
        };
        Rows::texts("SHOW", &self.headings(), rows).map(Outcome::Rows)
    }
}
