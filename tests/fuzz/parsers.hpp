// The fuzzers' targets: one for each parser of outside input.
#pragma once

#include <string_view>

namespace ferry::fuzz {

// Returns whether the input was accepted. A refusal other than the parser's documented one, or an
// accepted input that breaks a promise, ends the program.
using Parser = bool (*)(std::string_view input);

// By the name of its folder in seeds/. Ends the program if there is none.
Parser find_parser(std::string_view name);

}  // namespace ferry::fuzz
