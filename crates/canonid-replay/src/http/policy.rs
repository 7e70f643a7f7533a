//! Which requests may be answered from the store.

use canonid::Node;

use crate::api::{APIS, Endpoint};

/// Segments of the paths that hand out or take in credentials.
const SECRET: [&str; 10] = [
    "admin_api_keys",
    "api_keys",
    "client_secrets",
    "credentials",
    "oauth",
    "oauth2",
    "reveal_token",
    "rotate_token",
    "service_accounts",
    "token",
];

/// How a request's answers may be reused. Where several apply, the greatest does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Policy {
    /// Each repeat is an independent sample.
    Sampled,
    /// It has one answer: an embedding, or a generation at temperature 0.
    OneAnswer,
    /// It depends on or changes state, so `cache` mode does not answer it from the store.
    Stateful,
    /// It is stateful, and lets the model's server call the program's own services.
    Acting,
    /// It exchanges credentials. Neither its body nor its answer is stored.
    Secret,
}

impl Policy {
    /// The policy of a request that is no model call.
    pub(super) fn of_path(path: &str) -> Self {
        if path.split('/').any(|segment| SECRET.contains(&segment)) { Self::Secret } else { Self::Stateful }
    }

    /// The policy of a model call, and the model that it names. `body` is absent if it could not be
    /// read, and then nothing says that the request is stateless.
    pub(super) fn of_call(endpoint: &Endpoint, body: Option<Node>) -> (Self, Option<String>) {
        let Some(body) = body else { return (Self::Stateful, None) };
        let (mut policy, mut model) = (endpoint.policy, None);
        // One pass, since stepping over the messages is what takes time.
        for (name, value) in body.members().filter(|(_, value)| value.as_bytes() != b"null") {
            let name = name.as_str().unwrap_or_default();
            if name == "model" {
                model = value.as_str().map(Into::into);
            } else if endpoint.policy != Self::OneAnswer {
                policy = APIS.iter().filter_map(|api| (api.policy)(&name, value)).fold(policy, Ord::max);
            }
        }
        (policy, model)
    }
}
