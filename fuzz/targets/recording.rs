#![no_main]

use recording::file;

/// A file whose one chunk holds `entries`. Random bytes would never get past the checksum.
fn wrap(entries: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    file::write(&Default::default(), &mut bytes).unwrap();
    let packed = zstd::bulk::compress(entries, 1).unwrap();
    bytes.extend((packed.len() as u32).to_le_bytes());
    bytes.extend((entries.len() as u32).to_le_bytes());
    bytes.extend(crc32fast::hash(&packed).to_le_bytes());
    bytes.extend(packed);
    bytes
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let bytes = if file::recognise(data) {
        data.to_vec()
    } else {
        wrap(data)
    };
    if let Ok(recording) = file::read(bytes.as_slice()) {
        unbury_fuzz::report(&recording);
    }
});
