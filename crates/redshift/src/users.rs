//! CREATE, ALTER and DROP USER.

use std::sync::Arc;

use async_trait::async_trait;
use lakeyard_base::UnixMillis;
use lakeyard_sql::redshift::{Case, Cursor, NAME_BYTES_MAX, Token};
use lakeyard_sql::{Error, Result, Type, parse_redshift};
use lakeyard_warehouse::{LockMode, User};

use crate::ddl::connection_limit;
use crate::logins::password_hash;
use crate::scope::Scope;
use crate::settings::{Settings, assignment};
use crate::statement::{Arguments, Command, Parsed};
use crate::{Outcome, Session, fail};

const PASSWORD_LENGTHS: std::ops::RangeInclusive<usize> = 8..=64;
const TIMEOUT_SECONDS: std::ops::RangeInclusive<u32> = 60..=1_728_000;

/// In double quotes it keeps its case, whatever the session says of other names.
pub(crate) fn user_name(cursor: &mut Cursor<'_>) -> Result<String> {
    if let Some((Token::QuotedName, spelling)) = cursor.peek() {
        cursor.advance();
        return Cursor::new(spelling, Case::Sensitive).name();
    }
    let name = cursor.name()?;
    // An identity provider's namespace comes before a colon.
    Ok(cursor.after(":", Cursor::word)?.map_or(name.clone(), |rest| format!("{name}:{rest}")))
}

pub(crate) fn check_user_name(name: &str) -> Result<()> {
    if name.eq_ignore_ascii_case("public") || name == "rdsdb" {
        fail!("42939", "user name \"{name}\" is reserved");
    }
    if name.is_empty() || name.len() > NAME_BYTES_MAX || name.contains('\0') {
        fail!("42602", "a user name must have 1 to {NAME_BYTES_MAX} bytes");
    }
    Ok(())
}

enum Property {
    /// `None` is DISABLE.
    Password(Option<String>),
    CreatesDatabases(bool),
    IsSuperuser(bool),
    SeesAllLogs(bool),
    ValidUntil(String),
    ConnectionLimit(Option<u32>),
    SessionTimeout(Option<u32>),
    ExternalId(String),
    Name(String),
    /// With no value, RESET.
    Setting(String, Option<String>),
}

fn property(cursor: &mut Cursor<'_>, is_new: bool) -> Result<Property> {
    cursor.refuse("CREATE USER", &["IN GROUP"])?;
    Ok(if cursor.take("PASSWORD") {
        Property::Password((!cursor.take("DISABLE")).then(|| cursor.string()).transpose()?)
    } else if cursor.sees("CREATEDB|NOCREATEDB") {
        Property::CreatesDatabases(cursor.word()? == "createdb")
    } else if cursor.sees("CREATEUSER|NOCREATEUSER") {
        Property::IsSuperuser(cursor.word()? == "createuser")
    } else if cursor.take("SYSLOG ACCESS") {
        Property::SeesAllLogs(cursor.one_of(&[("RESTRICTED", false), ("UNRESTRICTED", true)])?)
    } else if cursor.take("VALID UNTIL") {
        Property::ValidUntil(cursor.string()?)
    } else if cursor.take("CONNECTION LIMIT") {
        Property::ConnectionLimit(connection_limit(cursor)?)
    } else if cursor.take("SESSION TIMEOUT") {
        let seconds = cursor.integer()?;
        if !TIMEOUT_SECONDS.contains(&seconds) {
            fail!("22023", "SESSION TIMEOUT must be between 60 and 1728000 seconds");
        }
        Property::SessionTimeout(Some(seconds))
    } else if cursor.take("EXTERNALID") {
        Property::ExternalId(cursor.string().or_else(|_| user_name(cursor))?)
    } else if is_new {
        return Err(cursor.unexpected());
    } else if cursor.take("RESET SESSION TIMEOUT") {
        Property::SessionTimeout(None)
    } else if cursor.take("RENAME TO") {
        Property::Name(user_name(cursor)?)
    } else if cursor.take("RESET") {
        Property::Setting(
            cursor.qualified_name().map(|it| it.join(".")).or_else(|_| cursor.word())?,
            None,
        )
    } else {
        cursor.expect("SET")?;
        let (name, value) = assignment(cursor)?;
        Property::Setting(name, value)
    })
}

/// What is stored for a password as SQL gives it: in clear, or as an MD5 hash already.
fn stored_hash(password: &str, user: &str) -> Result<String> {
    let is_hash = |text: &&str| text.len() == 32 && text.bytes().all(|it| it.is_ascii_hexdigit());
    if let Some(hash) = password.strip_prefix("md5").filter(is_hash) {
        return Ok(hash.to_lowercase());
    }
    if password.starts_with("sha256|") {
        return Err(Error::unsupported("A SHA-256 password"));
    }
    let has = |kind: fn(&u8) -> bool| password.as_bytes().iter().any(kind);
    let rules = [
        (PASSWORD_LENGTHS.contains(&password.len()), "be 8 to 64 characters long"),
        (has(u8::is_ascii_uppercase), "contain an uppercase character"),
        (has(u8::is_ascii_lowercase), "contain a lowercase character"),
        (has(u8::is_ascii_digit), "contain a number"),
        (
            !has(|byte| !byte.is_ascii_graphic() || b"'\"\\/".contains(byte)),
            "contain only printable ASCII characters, and no space, quote, slash or backslash",
        ),
    ];
    if let Some((_, rule)) = rules.iter().find(|(holds, _)| !holds) {
        fail!("22023", "password must {rule}");
    }
    Ok(password_hash(password, user))
}

impl Property {
    /// Whether users may change this of themselves.
    fn is_own_affair(&self, user: &User) -> bool {
        match self {
            Self::Password(Some(_)) => user.password_md5.is_some(),
            Self::Setting(..) => true,
            _ => false,
        }
    }

    fn apply(&self, user: &mut User, scope: &Scope) -> Result<()> {
        match self {
            Self::Password(password) => {
                user.password_md5 =
                    password.as_ref().map(|it| stored_hash(it, &user.name)).transpose()?;
            }
            Self::CreatesDatabases(may) => user.creates_databases = *may,
            Self::IsSuperuser(is) => user.is_superuser = *is,
            Self::SeesAllLogs(may) => user.sees_all_logs = *may,
            Self::ValidUntil(text) if text.eq_ignore_ascii_case("infinity") => {
                user.valid_until = None
            }
            Self::ValidUntil(text) => {
                let micros = parse_redshift(text, &Type::Instant, &scope.settings.facts)?.int();
                user.valid_until = Some(UnixMillis(micros / 1000));
            }
            Self::ConnectionLimit(limit) => user.connection_limit = *limit,
            Self::SessionTimeout(seconds) => user.session_timeout_seconds = *seconds,
            Self::ExternalId(id) => user.external_id = Some(id.clone()),
            Self::Name(name) => {
                check_user_name(name)?;
                if user.oid == scope.settings.user {
                    fail!("0A000", "session user may not be renamed");
                }
                // The name is the hash's salt.
                (user.name, user.password_md5) = (name.clone(), None);
            }
            Self::Setting(name, Some(value)) => {
                Settings::new(user.oid, scope.database).set(name, value)?;
                user.settings.insert(name.clone(), value.clone());
            }
            Self::Setting(name, None) => {
                user.settings.retain(|other, _| name != "all" && other != name)
            }
        }
        Ok(())
    }
}

struct Define {
    name: String,
    is_new: bool,
    properties: Vec<Property>,
}

fn parse_define(cursor: &mut Cursor<'_>, is_new: bool) -> Parsed {
    cursor.expect("CREATE|ALTER USER")?;
    let name = user_name(cursor)?;
    cursor.take("WITH");
    let mut properties = vec![property(cursor, is_new)?];
    while !cursor.at_end() {
        cursor.take(",");
        properties.push(property(cursor, is_new)?);
    }
    if is_new && !properties.iter().any(|property| matches!(property, Property::Password(_))) {
        fail!("42601", "CREATE USER needs a PASSWORD clause");
    }
    Ok(Box::new(Define { name, is_new, properties }))
}

pub(crate) fn parse_create(cursor: &mut Cursor<'_>) -> Parsed {
    parse_define(cursor, true)
}

pub(crate) fn parse_alter(cursor: &mut Cursor<'_>) -> Parsed {
    parse_define(cursor, false)
}

impl Session {
    /// The user as they are once nobody else is changing them.
    async fn locked_user(&mut self, name: &str) -> Result<Arc<User>> {
        loop {
            let oid = self.scope().user_named(name)?.oid;
            self.transaction().lock(oid, LockMode::Exclusive).await?;
            let user = self.scope().user_named(name)?;
            if user.oid == oid {
                return Ok(user);
            }
        }
    }

    pub(crate) fn namespace(&self) -> Result<crate::Namespace> {
        self.service().existing_namespace(&self.shared.namespace_name)
    }
}

#[async_trait]
impl Command for Define {
    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let scope = session.scope();
        let mut user = if self.is_new {
            scope.require_superuser("create users")?;
            check_user_name(&self.name)?;
            User {
                oid: session.warehouse.new_user_oid(),
                name: self.name.clone(),
                ..User::default()
            }
        } else {
            let is_own = |property: &Property| property.is_own_affair(&scope.user);
            if scope.user.name != self.name || !self.properties.iter().all(is_own) {
                scope.require_superuser("alter users")?;
            }
            Arc::unwrap_or_clone(session.locked_user(&self.name).await?)
        };
        self.properties.iter().try_for_each(|property| property.apply(&mut user, &scope))?;
        let is_renamed = user.name != self.name;
        if self.name == session.namespace()?.admin && (is_renamed || !user.is_superuser) {
            fail!(
                "42501",
                "the admin user \"{}\" must keep its name and stay a superuser",
                self.name
            );
        }
        if user.is_superuser && user.password_md5.is_none() && !is_renamed {
            fail!("0A000", "Superusers cannot have disabled passwords.");
        }
        if user.external_id.is_some() && user.password_md5.is_some() {
            fail!("0A000", "a user with an EXTERNALID must have a disabled password");
        }
        if is_renamed {
            session.notice("NOTICE", "MD5 password cleared because of user rename");
        }
        session.transaction().put(user)?;
        Ok(Outcome::done(if self.is_new { "CREATE USER" } else { "ALTER USER" }))
    }
}

struct DropUsers {
    if_exists: bool,
    names: Vec<String>,
}

pub(crate) fn parse_drop(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("DROP USER")?;
    Ok(Box::new(DropUsers { if_exists: cursor.take("IF EXISTS"), names: cursor.list(user_name)? }))
}

#[async_trait]
impl Command for DropUsers {
    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        session.scope().require_superuser("drop users")?;
        for name in &self.names {
            let scope = session.scope();
            let Some(user) = scope.catalog.user_named(name) else {
                session.missing(self.if_exists, "42704", &format!("user \"{name}\""))?;
                continue;
            };
            if [scope.user.oid, scope.shared.login.oid].contains(&user.oid) {
                fail!("55006", "current user cannot be dropped");
            }
            if *name == session.namespace()?.admin {
                fail!("42501", "the admin user \"{name}\" cannot be dropped");
            }
            session.transaction().drop_objects(&[user.oid], false).await?;
        }
        Ok(Outcome::done("DROP USER"))
    }
}
