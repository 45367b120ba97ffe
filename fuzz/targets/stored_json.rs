//! Saved sessions, and the instances and URI templates of service discovery.

#![no_main]

use actix_zookeeper::{
    messages::SavedSession,
    recipes::{ServiceInstance, UriSpec},
};
use actix_zookeeper_fuzz::fuzz_target;
use serde::{Serialize, de::DeserializeOwned};

fn stored_again<T: Serialize + DeserializeOwned>(value: &T) -> T {
    serde_json::from_slice(&serde_json::to_vec(value).unwrap()).unwrap()
}

fuzz_target!(|text: &str| {
    if let Ok(session) = serde_json::from_str::<SavedSession>(text) {
        assert_eq!(stored_again(&session), session);
    }
    if let Ok(mut instance) = serde_json::from_str::<ServiceInstance>(text) {
        let mut again = stored_again(&instance);
        assert_eq!((again.uri(), again.is_available()), (instance.uri(), instance.is_available()));
        // serde_json may read the last digit of a fraction differently.
        again.payload = instance.payload.clone();
        assert_eq!(again, instance);
        instance.set_metadata("key", text);
        assert_eq!(instance.metadata("key"), Some(text));
    }
    let escaped = text.split('{').map(|part| part.replace('}', "{]}")).collect::<Vec<_>>().join("{[}");
    let instance = ServiceInstance::new("name", "::1", 80);
    assert_eq!(UriSpec::new(&escaped).build(&instance), text);
    UriSpec::new(text).build(&instance);
});
