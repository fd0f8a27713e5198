#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| unbury_fuzz::import(import::Kind::UmdhLog, data));
