#![no_main]

use recording::file;

/// A file whose one chunk holds `entries`. Random bytes would never get past the checksum.
fn wrap(entries: &[u8]) -> Vec<u8> {
    let (mut bytes, packed) = (Vec::new(), zstd::bulk::compress(entries, 1).unwrap());
    file::write(&Default::default(), &mut bytes).unwrap();
    bytes.extend(
        [
            packed.len() as u32,
            entries.len() as u32,
            crc32fast::hash(&packed),
        ]
        .map(u32::to_le_bytes)
        .as_flattened(),
    );
    [bytes, packed].concat()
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
