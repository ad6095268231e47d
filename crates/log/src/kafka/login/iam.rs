//! Amazon MSK's IAM login. Its token is a presigned URL for the action `kafka-cluster:Connect`.

use std::error::Error;
use std::time::{Duration, SystemTime};

use aws_config::Region;
use aws_config::sts::AssumeRoleProvider;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use freshet_oauth::Token;
use freshet_types::root_cause;
use reqwest::Url;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

const TOKEN_LIFE: Duration = Duration::from_secs(900);
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, PartialEq)]
pub(in crate::kafka) struct Iam {
    /// `None` leaves it to the SDK's own settings.
    pub region: Option<String>,
    pub profile: Option<String>,
    pub role: Option<String>,
    pub session_name: Option<String>,
    pub external_id: Option<String>,
}

/// From a name such as `b-1.shop.c2.kafka.eu-west-1.amazonaws.com`.
pub(super) fn region_of(servers: &str) -> Option<String> {
    let labels: Vec<_> = servers.split('.').collect();
    let found = labels.windows(3).find(|three| three[0].starts_with("kafka") && three[2] == "amazonaws");
    found.map(|three| three[1].to_owned())
}

impl Iam {
    /// Looks for credentials anew, since they may have been replaced.
    pub(super) fn token(&self) -> Result<Token, String> {
        let fetch = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let (region, credentials) = runtime.block_on(self.find_credentials())?;
            presign(region.as_ref(), credentials)
        };
        fetch().map_err(|error| format!("cannot sign in with AWS IAM: {}", root_cause(&*error)))
    }

    async fn find_credentials(&self) -> Outcome<(Region, Credentials)> {
        let mut loader = aws_config::from_env().http_client(http_client_fn(|_, _| SharedHttpConnector::new(Reqwest)));
        if let Some(region) = &self.region {
            loader = loader.region(Region::new(region.clone()));
        }
        if let Some(profile) = &self.profile {
            loader = loader.profile_name(profile);
        }
        let config = loader.load().await;
        let region = config.region().cloned().ok_or("the brokers' names have no region: set AWS_REGION")?;
        let Some(role) = &self.role else {
            return Ok((region, config.credentials_provider().ok_or("no credentials")?.provide_credentials().await?));
        };
        let mut assumed = AssumeRoleProvider::builder(role).configure(&config);
        assumed = assumed.session_name(self.session_name.as_deref().unwrap_or("freshet"));
        if let Some(id) = &self.external_id {
            assumed = assumed.external_id(id);
        }
        Ok((region, assumed.build().await.provide_credentials().await?))
    }
}

fn presign(region: &str, credentials: Credentials) -> Outcome<Token> {
    let (now, mut settings) = (SystemTime::now(), SigningSettings::default());
    (settings.signature_location, settings.expires_in) = (SignatureLocation::QueryParams, Some(TOKEN_LIFE));
    let expires_at = credentials.expiry().into_iter().fold(now + TOKEN_LIFE, SystemTime::min);
    let (identity, endpoint) = (credentials.into(), format!("https://kafka.{region}.amazonaws.com/"));
    let signer = SigningParams::builder().identity(&identity).region(region).name("kafka-cluster");
    let mut url = Url::parse_with_params(&endpoint, [("Action", "kafka-cluster:Connect")])?;
    let request = SignableRequest::new("GET", url.as_str(), std::iter::empty(), SignableBody::Bytes(&[]))?;
    let (signed, _) = sign(request, &signer.time(now).settings(settings).build()?.into())?.into_parts();
    url.query_pairs_mut().extend_pairs(signed.params()).append_pair("User-Agent", "freshet");
    Ok(Token { value: BASE64_URL_SAFE_NO_PAD.encode(url.as_str()), expires_at })
}

/// Carries the SDK's few requests for credentials over the TLS library that the rest of Freshet uses.
#[derive(Debug)]
struct Reqwest;

impl HttpConnector for Reqwest {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::new(async { send(request).await.map_err(ConnectorError::io) })
    }
}

async fn send(request: HttpRequest) -> Outcome<HttpResponse> {
    let mut client = reqwest::Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
    // Only the services of this instance or container speak plain HTTP.
    if request.uri().starts_with("http:") {
        client = client.no_proxy();
    }
    let request = request.try_into_http1x()?.map(|body| body.bytes().unwrap_or_default().to_vec());
    let response = client.build()?.execute(request.try_into()?).await?;
    let (status, headers) = (response.status(), response.headers().clone());
    let mut reply = HttpResponse::new(status.into(), response.bytes().await?.into());
    *reply.headers_mut() = headers.try_into()?;
    Ok(reply)
}
