//! Users as the API server would describe them.

use crate::policy::User;

/// With the groups that every such user is in, besides `groups`.
pub(crate) fn authenticated(name: &str, groups: &[String]) -> User<'static> {
    let mut user = User {
        name: name.to_owned().into(),
        groups: Vec::new(),
    };
    let mut groups = groups.to_vec();
    if let Some((namespace, _)) = user.service_account() {
        groups.extend([
            "system:serviceaccounts".to_owned(),
            format!("system:serviceaccounts:{namespace}"),
        ]);
    }
    if name == "system:anonymous" {
        groups.push("system:unauthenticated".to_owned());
    } else {
        groups.push("system:authenticated".to_owned());
    }
    user.groups = groups.into_iter().map(Into::into).collect();
    user
}
