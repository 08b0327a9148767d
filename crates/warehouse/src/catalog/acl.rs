//! What has been granted on an object.

use serde::{Deserialize, Serialize};

use super::{Oid, User};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Privilege {
    Select,
    Insert,
    Update,
    Delete,
    References,
    Truncate,
    Drop,
    Alter,
    Create,
    Usage,
    Temporary,
    Execute,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Grantee {
    Public,
    User(Oid),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub grantee: Grantee,
    pub privilege: Privilege,
    pub grantor: Oid,
    /// WITH GRANT OPTION.
    pub may_grant: bool,
}

/// An object's owner and the superusers need no grant.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Acl(pub Vec<Grant>);

impl Acl {
    /// What the owner of a new object gives everybody.
    pub fn public(owner: Oid, privileges: &[Privilege]) -> Self {
        let grant = |&privilege| Grant {
            grantee: Grantee::Public,
            privilege,
            grantor: owner,
            may_grant: false,
        };
        Self(privileges.iter().map(grant).collect())
    }

    pub fn allows(&self, owner: Oid, user: &User, privilege: Privilege) -> bool {
        user.is_superuser || user.oid == owner || self.held_by(user, privilege).next().is_some()
    }

    pub fn allows_granting(&self, owner: Oid, user: &User, privilege: Privilege) -> bool {
        user.is_superuser
            || user.oid == owner
            || self.held_by(user, privilege).any(|grant| grant.may_grant)
    }

    fn held_by(&self, user: &User, privilege: Privilege) -> impl Iterator<Item = &Grant> {
        let grantees = [Grantee::Public, Grantee::User(user.oid)];
        self.0.iter().filter(move |it| it.privilege == privilege && grantees.contains(&it.grantee))
    }

    /// Granting again can add the grant option, and does not take it away.
    pub fn grant(&mut self, grant: Grant) {
        let is_same = |old: &&mut Grant| Grant { may_grant: grant.may_grant, ..**old } == grant;
        match self.0.iter_mut().find(is_same) {
            Some(old) => old.may_grant |= grant.may_grant,
            None => self.0.push(grant),
        }
    }

    pub fn revoke(&mut self, grantee: Grantee, privilege: Privilege) {
        self.0.retain(|grant| (grant.grantee, grant.privilege) != (grantee, privilege));
    }

    pub(crate) fn users(&self) -> impl Iterator<Item = Oid> {
        self.0.iter().filter_map(|grant| match grant.grantee {
            Grantee::User(user) => Some(user),
            Grantee::Public => None,
        })
    }
}
