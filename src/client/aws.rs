//! The AWS config files and credential chain, through `aws-config`.

use super::environment::{self, Environment};
use crate::transport::CredentialSource;
use crate::{BoxError, Credentials, Result};
use aws_config::Region;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_credential_types::provider::ProvideCredentials;
use std::sync::Arc;

pub(super) fn load(profile: Option<&str>) -> Result<Environment> {
    let mut environment = environment::from_variables()?;
    if environment.credentials.is_none() || profile.is_some() {
        let (profile, region) = (profile.map(str::to_owned), environment.region.clone());
        let provider = move || ask_chain(profile.as_deref(), region.as_deref());
        environment.credentials = Some(CredentialSource::Provider(Arc::new(provider)));
    }
    Ok(environment)
}

fn ask_chain(profile: Option<&str>, region: Option<&str>) -> Result<Credentials, BoxError> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut chain =
            DefaultCredentialsChain::builder().region(Region::new(region.unwrap_or("us-east-1").to_owned()));
        if let Some(profile) = profile {
            chain = chain.profile_name(profile);
        }
        let found = chain.build().await.provide_credentials().await?;
        let credentials = Credentials::new(found.access_key_id(), found.secret_access_key())
            .session_token(found.session_token().unwrap_or_default());
        Ok(found.expiry().into_iter().fold(credentials, Credentials::expires_at))
    })
}
