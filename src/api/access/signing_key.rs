//! The keys that verify tokens, from PEM text, a shared secret or an issuer's published set.

use aws_lc_rs::signature::{ECDSA_P521_SHA512_FIXED, UnparsedPublicKey};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, DecodingKeyKind};
use serde_json::Value;

use super::jwt::{BASE64_URL, Jwt, key_id};

/// The sizes of an RSA modulus that aws-lc verifies with: 2,048 to 8,192 bits.
const MODULUS_BYTES: std::ops::RangeInclusive<usize> = 256..=1024;
/// The first byte of a point that is written with both coordinates.
const UNCOMPRESSED: u8 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Algorithm {
    Es512,
    Other(jsonwebtoken::Algorithm),
}

pub struct SigningKey {
    id: Option<String>,
    /// The one algorithm that the key is for, if it says.
    algorithm: Option<Algorithm>,
    key: DecodingKey,
}

impl Algorithm {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "ES512" => Some(Self::Es512),
            "Ed25519" => Some(Self::Other(jsonwebtoken::Algorithm::EdDSA)),
            _ => name.parse().ok().map(Self::Other),
        }
    }

    fn family(self) -> AlgorithmFamily {
        match self {
            Self::Es512 => AlgorithmFamily::Ec,
            Self::Other(algorithm) => algorithm.family(),
        }
    }
}

impl SigningKey {
    pub fn from_secret(secret: &str) -> Self {
        Self { id: None, algorithm: None, key: DecodingKey::from_secret(secret.as_bytes()) }
    }

    /// An RSA, EC or Ed25519 public key.
    pub fn from_pem(pem: &str) -> Option<Self> {
        let readers = [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem];
        let pem = pem.contains("PUBLIC KEY-----").then_some(pem.as_bytes())?;
        readers.iter().find_map(|read| read(pem).ok()).map(|key| Self { id: None, algorithm: None, key })
    }

    /// The error says why this entry of a key set verifies nothing.
    pub(super) fn from_jwk(jwk: &Value) -> Result<Self, String> {
        let text = |name: &str| jwk[name].as_str().filter(|text| !text.is_empty());
        let verifies = jwk["key_ops"].as_array().is_none_or(|all| all.iter().any(|it| it == "verify" || it == "sign"));
        if !verifies || text("use").is_some_and(|purpose| purpose != "sig") {
            return Err("it is not for signatures".to_owned());
        }
        let named = |name| Algorithm::named(name).ok_or_else(|| format!("its algorithm `{name}` is not supported"));
        let algorithm = text("alg").map(named).transpose()?;
        let key = match (text("kty").unwrap_or_default(), text("crv").unwrap_or_default()) {
            ("RSA", _) => rsa(jwk)?,
            ("EC", "P-256") => point(jwk, 32)?,
            ("EC", "P-384") => point(jwk, 48)?,
            ("EC", "P-521") => point(jwk, 66)?,
            ("OKP", "Ed25519") => DecodingKey::from_ed_der(&bytes(jwk, "x")?),
            ("EC" | "OKP", curve) => return Err(format!("its curve `{curve}` is not supported")),
            ("oct", _) => return Err("a shared secret that is published is no secret".to_owned()),
            (kind, _) => return Err(format!("its type `{kind}` is not supported")),
        };
        Ok(Self { id: key_id(&jwk["kid"]), algorithm, key })
    }

    /// The key decides the kind of algorithm, or a public key could be passed off as a shared secret.
    pub(super) fn suits(&self, jwt: &Jwt<'_>) -> bool {
        self.key.family() == jwt.algorithm.family()
            && self.algorithm.is_none_or(|algorithm| algorithm == jwt.algorithm)
            && (self.id.is_none() || jwt.key_id.is_none() || self.id == jwt.key_id)
    }

    pub(super) fn has_signed(&self, jwt: &Jwt<'_>) -> bool {
        let signed = jwt.signed.as_bytes();
        self.suits(jwt)
            && match jwt.algorithm {
                Algorithm::Es512 => UnparsedPublicKey::new(&ECDSA_P521_SHA512_FIXED, self.key.as_bytes())
                    .verify(signed, &jwt.signature)
                    .is_ok(),
                Algorithm::Other(algorithm) => {
                    let signature = BASE64_URL_SAFE_NO_PAD.encode(&jwt.signature);
                    jsonwebtoken::crypto::verify(&signature, signed, &self.key, algorithm).unwrap_or(false)
                }
            }
    }

    /// What tells a published key from every other, under whatever id.
    pub(super) fn material(&self) -> &[u8] {
        match self.key.kind() {
            DecodingKeyKind::SecretOrDer(bytes) => bytes,
            DecodingKeyKind::RsaModulusExponent { n, .. } => n,
        }
    }
}

fn rsa(jwk: &Value) -> Result<DecodingKey, String> {
    let (modulus, exponent) = (number(jwk, "n")?, number(jwk, "e")?);
    if !MODULUS_BYTES.contains(&modulus.len()) {
        return Err(format!("it has {} bits, and an RSA key needs 2048 to 8192", modulus.len() * 8));
    }
    Ok(DecodingKey::from_rsa_raw_components(&modulus, &exponent))
}

/// Each coordinate has `size` bytes, also where the issuer has left out its leading zeros.
fn point(jwk: &Value, size: usize) -> Result<DecodingKey, String> {
    let mut point = vec![UNCOMPRESSED];
    for name in ["x", "y"] {
        let coordinate = number(jwk, name)?;
        let zeros = size.checked_sub(coordinate.len()).ok_or_else(|| format!("its `{name}` is too long"))?;
        point.extend(std::iter::repeat_n(0, zeros).chain(coordinate));
    }
    Ok(DecodingKey::from_ec_der(&point))
}

/// Java's integers come with a zero byte in front for their sign.
fn number(jwk: &Value, name: &str) -> Result<Vec<u8>, String> {
    Ok(bytes(jwk, name)?.into_iter().skip_while(|&byte| byte == 0).collect())
}

/// In either alphabet of base64, padded or not.
fn bytes(jwk: &Value, name: &str) -> Result<Vec<u8>, String> {
    let text = jwk[name].as_str().ok_or_else(|| format!("it has no `{name}`"))?;
    BASE64_URL.decode(text.replace('+', "-").replace('/', "_")).map_err(|_| format!("its `{name}` is not base64"))
}
