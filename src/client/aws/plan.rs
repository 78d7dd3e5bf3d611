//! Which source the keys come from, and which roles are then assumed. The order is botocore's, and nothing is sent.

use super::files::{self, Profile};
use super::ini::{self, Section};
use crate::client::environment::{self, Keys, at_home, first_of, variable};
use crate::{BoxError, Credentials};

pub(super) const CONTAINER_URIS: [&str; 2] =
    ["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"];
const KEY_ID: &str = "aws_access_key_id";
const SECRET: &str = "aws_secret_access_key";

pub(super) struct Plan {
    /// What a failure is put down to.
    pub(super) origin: String,
    pub(super) source: Source,
    /// Each is assumed with the keys of the one before.
    pub(super) roles: Vec<Role>,
}

pub(super) enum Source {
    Keys(Credentials),
    Process(String),
    WebIdentity { token_file: String, role: Role },
    SingleSignOn(SignOn),
    Container,
    InstanceMetadata,
}

#[derive(Default)]
pub(super) struct Role {
    pub(super) arn: String,
    pub(super) session_name: Option<String>,
    pub(super) external_id: Option<String>,
    pub(super) seconds: Option<i32>,
    pub(super) wants_mfa: bool,
}

pub(super) struct SignOn {
    pub(super) session: Option<String>,
    pub(super) start_url: String,
    pub(super) region: String,
    pub(super) account: String,
    pub(super) role: String,
}

/// What the chain may look at, besides the container and the instance.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    Everything,
    /// A profile that is named in code rules out the identities in variables.
    Files,
    /// object_store reads no file.
    Variables,
}

impl Plan {
    /// The first source that is set up decides, even if it is broken.
    pub(super) fn make(profile: Profile<'_>, scope: Scope) -> Result<Plan, BoxError> {
        if names_a_role(profile) {
            return Plan::through_roles(profile);
        }
        if let Some(plan) = Plan::of_profile(profile, scope != Scope::Files)? {
            return Ok(plan);
        }
        if scope != Scope::Variables
            && let Some(plan) = Plan::of_older_tools()?
        {
            return Ok(plan);
        }
        if let Some(uri) = CONTAINER_URIS.into_iter().find(|name| variable(name).is_some()) {
            return Ok(Plan::new(format!("the container's endpoint in {uri}"), Source::Container));
        }
        let keys = match scope {
            Scope::Everything => format!("AWS_ACCESS_KEY_ID is not set; {profile} has no keys"),
            Scope::Files => format!("a named profile rules out keys in variables; {profile} has no keys"),
            Scope::Variables => "no keys were given".to_owned(),
        };
        let origin = format!("{keys}; no web identity or container is set up; instance metadata");
        Ok(Plan::new(origin, Source::InstanceMetadata))
    }

    fn new(origin: impl ToString, source: Source) -> Plan {
        Plan { origin: origin.to_string(), source, roles: Vec::new() }
    }

    fn through_roles(first: Profile<'_>) -> Result<Plan, BoxError> {
        let (mut profile, mut visited, mut roles) = (first, vec![first.name], Vec::new());
        let source = loop {
            roles.insert(0, role(profile)?);
            let next = match (profile.get("source_profile")?, profile.get("credential_source")?) {
                (Some(name), None) => profile.files.profile(&name).map_err(|error| format!("{profile}: {error}"))?,
                (None, Some(name)) => break named_source(&name).map_err(|error| format!("{profile}: {error}"))?,
                _ => {
                    Err(format!("{profile} has a role_arn, and so needs one of source_profile and credential_source"))?
                }
            };
            // A profile may hold both a role and the keys with which to assume it.
            let has_keys = next.raw(KEY_ID).or(next.raw(SECRET)).is_some();
            if visited.contains(&next.name) && !(next.name == profile.name && has_keys) {
                Err(format!("{first}: source_profile goes round in a circle, back to '{}'", next.name))?;
            }
            if has_keys || !names_a_role(next) {
                let empty = || format!("{profile}: its source, {next}, has no keys");
                break Plan::of_profile(next, false)?.ok_or_else(empty)?.source;
            }
            visited.push(next.name);
            profile = next;
        };
        Ok(Plan { roles, ..Plan::new(first, source) })
    }

    fn of_profile(profile: Profile<'_>, with_variables: bool) -> Result<Option<Plan>, BoxError> {
        if let Some(plan) = Plan::of_web_identity(profile, with_variables)? {
            return Ok(Some(plan));
        }
        let source = if let Some(sign_on) = sign_on(profile)? {
            Some(Source::SingleSignOn(sign_on))
        } else if let Some(keys) = keys(profile, profile.credentials)? {
            Some(keys)
        } else if profile.raw("login_session").is_some() {
            Err(format!("{profile}: login_session is not supported; use `aws configure export-credentials`"))?
        } else if let Some(command) = profile.raw("credential_process") {
            Some(Source::Process(command.to_owned()))
        } else {
            keys(profile, profile.config)?
        };
        Ok(source.map(|source| Plan::new(profile, source)))
    }

    /// Each of its settings may be a variable or a key.
    fn of_web_identity(profile: Profile<'_>, with_variables: bool) -> Result<Option<Plan>, BoxError> {
        let setting = |name: &str, key: &str| match variable(name).filter(|_| with_variables) {
            Some(value) => Ok(Some(value)),
            None => profile.get(key),
        };
        let Some(token_file) = setting("AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file")? else {
            return Ok(None);
        };
        let origin = format!("web identity from {token_file}");
        let arn = setting("AWS_ROLE_ARN", "role_arn")?;
        let arn = arn.ok_or_else(|| format!("{origin} has no role: set AWS_ROLE_ARN, or role_arn in {profile}"))?;
        let role =
            Role { arn, session_name: setting("AWS_ROLE_SESSION_NAME", "role_session_name")?, ..Role::default() };
        Ok(Some(Plan::new(origin, Source::WebIdentity { token_file, role })))
    }

    /// The files of the EC2 tools and of boto 2, which the AWS CLI still prefers to the machine's own identity.
    fn of_older_tools() -> Result<Option<Plan>, BoxError> {
        if let Some(path) = variable("AWS_CREDENTIAL_FILE") {
            let origin = format!("the AWS_CREDENTIAL_FILE {path}");
            let text = ini::read_text(&at_home(&path)).map_err(|error| format!("{origin}: {error}"))?;
            let pairs = || text.lines().filter_map(|line| line.split_once('='));
            let value = |name: &str| pairs().rfind(|(key, _)| key.trim() == name).map(|(_, value)| value);
            if let Some(id) = value("AWSAccessKeyId") {
                let secret = value("AWSSecretKey").ok_or_else(|| format!("{origin} has no AWSSecretKey"))?;
                return Ok(Some(Plan::new(origin, Source::Keys(Credentials::new(id, secret)))));
            }
        }
        for default_path in ["/etc/boto.cfg", "~/.boto"] {
            let (path, sections) = files::read("BOTO_CONFIG", default_path)?;
            let section = sections.iter().find(|(name, keys)| name == "Credentials" && keys.contains_key(KEY_ID));
            if let Some((_, keys)) = section {
                let secret = keys.get(SECRET).ok_or_else(|| format!("{} is missing {SECRET}", path.display()))?;
                return Ok(Some(Plan::new(path.display(), Source::Keys(Credentials::new(&keys[KEY_ID], secret)))));
            }
        }
        Ok(None)
    }
}

fn names_a_role(profile: Profile<'_>) -> bool {
    profile.raw("role_arn").is_some() && profile.raw("web_identity_token_file").is_none()
}

fn role(profile: Profile<'_>) -> Result<Role, BoxError> {
    Ok(Role {
        arn: profile.get("role_arn")?.ok_or_else(|| format!("in {profile}, role_arn is empty"))?,
        session_name: profile.get("role_session_name")?,
        external_id: profile.get("external_id")?,
        seconds: profile.raw("duration_seconds").and_then(|seconds| seconds.parse().ok()),
        wants_mfa: profile.raw("mfa_serial").is_some(),
    })
}

fn named_source(name: &str) -> Result<Source, BoxError> {
    Ok(match name.to_ascii_lowercase().as_str() {
        "environment" => Source::Keys(environment::keys()?.ok_or("its source, AWS_ACCESS_KEY_ID, is not set")?),
        "ecscontainer" if first_of(&CONTAINER_URIS).is_none() => Err("its source, a container, is not set up")?,
        "ecscontainer" => Source::Container,
        "ec2instancemetadata" => Source::InstanceMetadata,
        _ => Err(format!("credential_source is '{name:.40}', not Environment, EcsContainer or Ec2InstanceMetadata"))?,
    })
}

/// The keys in one file's section of `profile`. The two files never make a pair together.
fn keys(profile: Profile<'_>, section: Option<&Section>) -> Result<Option<Source>, BoxError> {
    let Some(section) = section.filter(|section| section.contains_key(KEY_ID)) else { return Ok(None) };
    // A secret with the next line joined to it would show only as a wrong signature.
    let value = |key: &str| profile.one_line(key, section.get(key).map(String::as_str));
    let id = value(KEY_ID)?.ok_or_else(|| format!("in {profile}, {KEY_ID} is empty"))?;
    let secret = value(SECRET)?.ok_or_else(|| format!("{profile} is missing {SECRET} beside its {KEY_ID}"))?;
    let token = value("aws_security_token")?.or(value("aws_session_token")?);
    Ok(Some(Source::Keys(Credentials::new(id, secret).session_token(token.unwrap_or_default()))))
}

fn sign_on(profile: Profile<'_>) -> Result<Option<SignOn>, BoxError> {
    if profile.raw("sso_account_id").or(profile.raw("sso_role_name")).is_none() {
        return Ok(None);
    }
    let session = profile.get("sso_session")?;
    let missing = |name: &str| format!("{profile} names [sso-session {name}], which does not exist");
    let shared = session.as_deref().map(|name| profile.files.sso_sessions.get(name).ok_or_else(|| missing(name)));
    let shared = shared.transpose()?;
    let differs = |(key, value): &(&String, &String)| profile.raw(key).is_some_and(|own| own != *value);
    if let Some((key, _)) = shared.into_iter().flatten().find(differs) {
        Err(format!("{profile} and its sso-session differ in {key}"))?;
    }
    let needed = |key: &str| -> Result<String, BoxError> {
        let value = profile.one_line(key, profile.raw(key).or_else(|| Some(shared?.get(key)?.as_str())))?;
        Ok(value.ok_or_else(|| format!("{profile} is missing {key}"))?.to_owned())
    };
    Ok(Some(SignOn {
        start_url: needed("sso_start_url")?,
        region: needed("sso_region")?,
        account: needed("sso_account_id")?,
        role: needed("sso_role_name")?,
        session,
    }))
}
