/// How a server's name is checked against its certificate. The certificate's chain is always verified.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum HostnameVerification {
    /// The name must be among the subject alternative names.
    #[default]
    Strict,
    /// As in Java, the common name counts in a certificate that has no alternative names.
    CommonName,
    /// The name is not checked, so whoever has a certificate from a trusted authority can pose as the server.
    Off,
}
