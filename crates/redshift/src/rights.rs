//! The one check of privileges. Every route to an object passes through here.

use std::sync::Arc;

use lakeyard_sql::Result;
use lakeyard_warehouse::{
    Acl, Database, Grant, Grantee, Oid, Privilege, Relation, Routine, Schema, User,
};

use crate::fail;
use crate::scope::Scope;

/// An object with an owner and grants.
pub(crate) trait Securable: Send + Sync {
    fn oid(&self) -> Oid;
    fn owner(&self) -> Oid;
    fn acl(&self) -> &Acl;
    /// As messages call it, such as `relation sales`.
    fn title(&self) -> String;
}

macro_rules! securable {
    ($($kind:ident $noun:literal),+) => {$(
        impl Securable for $kind {
            fn oid(&self) -> Oid {
                self.oid
            }

            fn owner(&self) -> Oid {
                self.owner
            }

            fn acl(&self) -> &Acl {
                &self.acl
            }

            fn title(&self) -> String {
                format!("{} {}", $noun, self.name)
            }
        }
    )+};
}
securable!(Database "database", Schema "schema", Relation "relation", Routine "function");

impl<T: Securable> Securable for Arc<T> {
    fn oid(&self) -> Oid {
        T::oid(self)
    }

    fn owner(&self) -> Oid {
        T::owner(self)
    }

    fn acl(&self) -> &Acl {
        T::acl(self)
    }

    fn title(&self) -> String {
        T::title(self)
    }
}

impl Scope {
    pub fn is_superuser(&self) -> bool {
        self.user.is_superuser
    }

    pub fn require(&self, privilege: Privilege, object: &impl Securable) -> Result<()> {
        if !object.acl().allows(object.owner(), &self.user, privilege) {
            fail!("42501", "permission denied for {}", object.title());
        }
        Ok(())
    }

    pub fn require_owner(&self, object: &impl Securable) -> Result<()> {
        if !self.is_superuser() && object.owner() != self.user.oid {
            fail!("42501", "must be owner of {}", object.title());
        }
        Ok(())
    }

    /// For what an owner may do and may also grant: DROP, ALTER and TRUNCATE.
    pub fn require_owner_or(&self, privilege: Privilege, object: &impl Securable) -> Result<()> {
        self.require(privilege, object).or_else(|_| self.require_owner(object))
    }

    pub fn require_superuser(&self, action: &str) -> Result<()> {
        if !self.is_superuser() {
            fail!("42501", "must be superuser to {action}");
        }
        Ok(())
    }

    /// An object runs or reads with its owner's rights, so only a superuser gives one away.
    pub fn new_owner(&self, name: &str) -> Result<Oid> {
        let owner = self.user_named(name)?;
        if owner.oid != self.user.oid {
            self.require_superuser("change owner")?;
        }
        Ok(owner.oid)
    }

    /// What the old owner granted now stems from the new one, who needs no grant.
    pub fn hand_over(&self, owner: &mut Oid, acl: &mut Acl, name: &str) -> Result<()> {
        let old = std::mem::replace(owner, self.new_owner(name)?);
        for grant in std::mem::take(&mut acl.0) {
            if grant.grantee != Grantee::User(*owner) {
                let grantor = if grant.grantor == old { *owner } else { grant.grantor };
                acl.grant(Grant { grantor, ..grant });
            }
        }
        Ok(())
    }

    /// The same moment, with the rights of an object's owner.
    pub fn as_owner_of(&self, object: &impl Securable) -> Self {
        let oid = object.owner();
        let owner = self.catalog.user(oid).cloned();
        let user = owner.unwrap_or_else(|| Arc::new(User { oid, ..User::default() }));
        Self { user, ..self.clone() }
    }
}
