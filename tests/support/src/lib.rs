//! Starts the gateway and talks to it, for the black-box tests.
