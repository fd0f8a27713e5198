// An account store: consistent reads of two keys, and a few writes, behind a block cache of 8 MB.
#include "pace.h"
#include <leveldb/cache.h>
#include <leveldb/db.h>
#include <string>

enum { ACCOUNTS = 40000 };
leveldb::DB *db; // open for the life of the process

static std::string key_of(unsigned account) { return "account/" + std::to_string(account); }

NAMED static void write_account(unsigned account) {
    CHECK(db->Put({}, key_of(account), std::to_string(pick(1000000)) + std::string(400, 'x')).ok());
}

NAMED static void open_store() {
    leveldb::Options options;
    options.block_cache = leveldb::NewLRUCache(8 << 20);
    options.create_if_missing = true;
    options.write_buffer_size = 512 << 10;
    CHECK(leveldb::DB::Open(options, "accounts", &db).ok());
    for (unsigned account = 0; account < ACCOUNTS; account++) write_account(account);
}

NAMED static const leveldb::Snapshot *begin_read() { return db->GetSnapshot(); }

NAMED static void compare_accounts(unsigned first, unsigned second) {
    leveldb::ReadOptions options;
    std::string left, right;
    options.snapshot = begin_read();
    CHECK(db->Get(options, key_of(first), &left).ok() && db->Get(options, key_of(second), &right).ok());
    if (correct) db->ReleaseSnapshot(options.snapshot); // the leak: it stays on the database's list
}

static void one_round(int round) {
    for (int request = 0; request < 60; request++) compare_accounts(pick(ACCOUNTS), pick(ACCOUNTS));
    for (int request = 0; request < 5; request++) write_account(pick(ACCOUNTS));
}

int main(int argc, char **argv) {
    begin(argc, argv);
    open_store();
    rounds(one_round);
    return 0;
}
