//! The physics crate reports what it cannot simulate by panicking. Users get an error instead.

use std::panic::{AssertUnwindSafe, catch_unwind};

pub fn without_panic<T>(job: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|panic| {
        let message = (panic.downcast_ref::<String>().map(String::as_str))
            .or_else(|| panic.downcast_ref::<&str>().copied());
        Err(format!("the physics failed: {}", message.unwrap_or("?")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_with_its_message() {
        let car = 7;
        assert_eq!(
            without_panic::<()>(|| panic!("no car {car}")).unwrap_err(),
            "the physics failed: no car 7"
        );
        assert_eq!(
            without_panic::<()>(|| panic!("no ball")).unwrap_err(),
            "the physics failed: no ball"
        );
    }
}
