//! The one join of device operations to launches and scopes.
