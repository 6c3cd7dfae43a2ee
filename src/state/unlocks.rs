//! Opening and ending Unlocks as a user.

use std::cell::Cell;

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::{DeleteParams, PostParams};
use kube::core::Request;
use kube::{Api, Client, Error, ResourceExt};

use super::ledger::LEDGER;
use crate::k8s::calls::with_warnings;
use crate::k8s::collection::{Collection, decode};
use crate::k8s::{FIELD_MANAGER, has_code};
use crate::policy::{OPENED_BY, Unlock, User};
use crate::verdict::Cause;

/// Why an Unlock is of no use here, though nobody refused it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unavailable {
    #[error("the cluster has no Unlock CRD; `tenure manifests` prints it")]
    NoDefinition,
    #[error("RBAC does not let you use unlocks.tenure.dev here")]
    Forbidden,
    #[error("Tenure may not write its ledger, the ConfigMap {LEDGER} (see `tenure doctor`)")]
    MayNotGrant,
    #[error("Tenure cannot write its ledger, the ConfigMap {LEDGER}, just now")]
    CannotGrant,
    #[error("Tenure's ledger has no room for another Unlock until some have ended")]
    Full,
    #[error("no Tenure that knows Unlocks saw it (see `tenure doctor`)")]
    Unseen,
}

impl Unavailable {
    fn behind(error: &Error) -> Option<Self> {
        let Error::Api(status) = error else {
            return None;
        };
        match Cause::all_in(status).first() {
            Some(Cause::LedgerForbidden) => return Some(Self::MayNotGrant),
            Some(Cause::LedgerFull) => return Some(Self::Full),
            Some(Cause::LedgerUnavailable) => return Some(Self::CannotGrant),
            Some(Cause::NotBreakGlass | Cause::Verdict(_)) => return None,
            None => {}
        }
        match status.code {
            404 => Some(Self::NoDefinition),
            // Another webhook's refusal has this status too, and is to be respected.
            403 if status.message.contains(" cannot ")
                && status.message.contains("is forbidden: User ") =>
            {
                Some(Self::Forbidden)
            }
            _ => None,
        }
    }
}

/// The inner error is one that needs an explanation.
type Attempt<T> = Result<Result<T, Unavailable>, Error>;

fn attempt<T>(result: Result<T, Error>) -> Attempt<T> {
    result
        .map(Ok)
        .or_else(|error| Unavailable::behind(&error).map(Err).ok_or(error))
}

/// Who the API server takes the client for, if it says.
pub(crate) async fn own_user(client: &Client) -> Option<User<'static>> {
    let api = Api::<SelfSubjectReview>::all(client.clone());
    let user = api
        .create(&PostParams::default(), &SelfSubjectReview::default())
        .await
        .ok()?
        .status?
        .user_info?;
    Some(User {
        name: user.username?.into(),
        groups: user.groups.into_iter().flatten().map(Into::into).collect(),
    })
}

/// One namespace's Unlocks.
pub(crate) struct Unlocks {
    client: Client,
    api: Api<Unlock>,
    all: Collection,
    is_dry_run: bool,
}

impl Unlocks {
    pub(crate) fn within(client: &Client, namespace: &str, is_dry_run: bool) -> Self {
        let all = Collection::of::<Unlock>(client, Some(namespace));
        Self {
            api: Api::namespaced(client.clone(), namespace),
            all,
            client: client.clone(),
            is_dry_run,
        }
    }

    pub(crate) async fn list(&self) -> Attempt<Vec<Unlock>> {
        attempt(self.all.list(decode).await)
    }

    pub(crate) async fn get(&self, name: &str) -> Attempt<Option<Unlock>> {
        attempt(self.api.get_opt(name).await)
    }

    pub(crate) async fn delete(&self, name: &str) -> Result<(), Error> {
        match self
            .api
            .delete(
                name,
                &DeleteParams {
                    dry_run: self.is_dry_run,
                    ..DeleteParams::default()
                },
            )
            .await
        {
            Err(error) if !has_code(&error, 404) => Err(error),
            _ => Ok(()),
        }
    }

    /// Creates `unlock`, or replaces the one whose version it has, and gives the API server's
    /// warnings. It must come without [`OPENED_BY`], which then shows that Tenure saw this very
    /// write. `retries` is how often the command may still try again for a ledger that is slow.
    pub(crate) async fn open(&self, unlock: &Unlock, retries: &Cell<u8>) -> Attempt<Vec<String>> {
        // A renewal that Tenure does not see would void what is still open.
        if unlock.resource_version().is_some()
            && !self.is_dry_run
            && let Err(cause) = self.write(unlock, true).await?
        {
            return Ok(Err(cause));
        }
        let mut written = self.write(unlock, self.is_dry_run).await?;
        // In an incident the API server may be slow, and Tenure waits only briefly for its own
        // write.
        while written == Err(Unavailable::CannotGrant) && retries.get() > 0 {
            retries.set(retries.get() - 1);
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            written = self.write(unlock, self.is_dry_run).await?;
        }
        if written == Err(Unavailable::Unseen) && !self.is_dry_run {
            // It is void whether or not the user may remove it.
            attempt(self.delete(&unlock.name_any()).await).map(drop)?;
        }
        Ok(written)
    }

    async fn write(&self, unlock: &Unlock, dry_run: bool) -> Attempt<Vec<String>> {
        let parameters = PostParams {
            dry_run,
            field_manager: Some(FIELD_MANAGER.to_owned()),
        };
        let request = Request::new(self.api.resource_url());
        let body = serde_json::to_vec(unlock).map_err(Error::SerdeError)?;
        let request = match unlock.resource_version() {
            Some(_) => request.replace(&unlock.name_any(), &parameters, body),
            None => request.create(&parameters, body),
        };
        let written =
            attempt(with_warnings(&self.client, request.map_err(Error::BuildRequest)?).await)?;
        Ok(written.and_then(|(stored, warnings)| {
            stored
                .annotations()
                .contains_key(OPENED_BY)
                .then_some(warnings)
                .ok_or(Unavailable::Unseen)
        }))
    }
}
