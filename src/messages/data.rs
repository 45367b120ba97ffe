use std::{borrow::Cow, sync::Arc};

use bytes::{Bytes, BytesMut};

/// What can be a node's data. Owned values, such as [`Bytes`], `Vec<u8>` and `String`, are not copied. References are.
pub trait IntoData {
    /// The bytes.
    fn into_data(self) -> Bytes;
}

impl<T: AsRef<[u8]> + ?Sized> IntoData for &T {
    fn into_data(self) -> Bytes {
        Bytes::copy_from_slice(self.as_ref())
    }
}

impl<const N: usize> IntoData for [u8; N] {
    fn into_data(self) -> Bytes {
        Bytes::copy_from_slice(&self)
    }
}

impl IntoData for Cow<'_, [u8]> {
    fn into_data(self) -> Bytes {
        self.into_owned().into()
    }
}

impl IntoData for Arc<[u8]> {
    fn into_data(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

macro_rules! owned_data {
    ($($owner:ty),*) => {$(
        impl IntoData for $owner {
            fn into_data(self) -> Bytes {
                self.into()
            }
        }
    )*};
}

owned_data!(Bytes, BytesMut, Vec<u8>, Box<[u8]>, String);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn owned_data_is_not_copied() {
        let bytes = Bytes::from(vec![1; 100]);
        assert_eq!(bytes.clone().into_data().as_ptr(), bytes.as_ptr());
        let text = "x".repeat(100);
        assert_eq!(text.as_ptr(), text.into_data().as_ptr());
    }
}
