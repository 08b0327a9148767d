//! GetRandomPassword.

use std::sync::Arc;

use lakeyard_base::Caller;
use lakeyard_protocol::{Access, Operation};
use rand::seq::{IndexedRandom, SliceRandom};

use crate::error::{Result, SecretsError};
use crate::{Secrets, wire};

const LENGTH_DEFAULT: i64 = 32;

impl Operation<Secrets> for wire::GetRandomPasswordRequest {
    fn access(&self, _: &Secrets, _: &Caller) -> Result<Vec<Access>> {
        Ok(vec![Access::new("secretsmanager:GetRandomPassword", "*")])
    }

    async fn run(self, _: &Arc<Secrets>, _: &Caller) -> Result<Self::Response> {
        let excluded = self.exclude_characters.unwrap_or_default();
        let kind = |is_excluded: Option<bool>, is_member: fn(&char) -> bool| {
            let members = (' '..='~').filter(is_member).filter(|c| !excluded.contains(*c));
            Some(Vec::from_iter(members)).filter(|all| is_excluded != Some(true) && !all.is_empty())
        };
        let kinds = [
            kind(self.exclude_uppercase, char::is_ascii_uppercase),
            kind(self.exclude_lowercase, char::is_ascii_lowercase),
            kind(self.exclude_numbers, char::is_ascii_digit),
            kind(self.exclude_punctuation, char::is_ascii_punctuation),
            kind(Some(self.include_space != Some(true)), |c| *c == ' '),
        ];
        let kinds = Vec::from_iter(kinds.into_iter().flatten());
        let required =
            if self.require_each_included_type == Some(false) { &[] } else { &kinds[..] };
        let (any, length) =
            (kinds.concat(), self.password_length.unwrap_or(LENGTH_DEFAULT) as usize);
        if any.is_empty() {
            return Err(SecretsError::Parameter("All characters have been excluded.".into()));
        } else if length < required.len() {
            let cause = "PasswordLength is too short to hold one character of each included type.";
            return Err(SecretsError::Parameter(cause.into()));
        }
        let mut rng = rand::rng();
        let sources = required.iter().chain(std::iter::repeat(&any)).take(length);
        let mut password = Vec::from_iter(sources.filter_map(|source| source.choose(&mut rng)));
        password.shuffle(&mut rng);
        Ok(wire::GetRandomPasswordResponse {
            random_password: Some(password.into_iter().collect()),
        })
    }
}
