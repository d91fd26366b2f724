// A tuning table that several tunes may add to at once.
//
// A writer locks TABLE.lock, reads the table, and replaces it whole; the rename publishes. So a
// reader needs no lock, and a writer that is killed leaves the old table.
#pragma once

#include "runtime/tuning/table.hpp"

namespace ferry::cli {

// No entries if there is no such file. A damaged one is refused.
std::vector<TableEntry> read_table_if_any(const std::string& path);

// It takes the place of any entry with its key. But one whose search was cut short replaces only
// its like; otherwise this returns false, and leaves the table as it is.
bool add_to_table(const std::string& path, const TableEntry& entry);

}  // namespace ferry::cli
