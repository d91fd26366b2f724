#include "runtime/topology/xml.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "runtime/topology/text.hpp"

namespace ferry {
namespace {

constexpr int kMaxDepth = 128;
constexpr size_t kMaxElements = 200'000;
constexpr size_t kMaxAttributes = 64;
constexpr std::string_view kBlanks = " \t\r\n";

std::optional<uint32_t> referenced_character(std::string_view name) {
  if (name.starts_with("#x")) return parse_number<uint32_t>(name.substr(2), 16);
  if (name.starts_with('#')) return parse_number<uint32_t>(name.substr(1));
  if (name == "amp") return '&';
  if (name == "lt") return '<';
  if (name == "gt") return '>';
  if (name == "quot") return '"';
  if (name == "apos") return '\'';
  return std::nullopt;
}

// An ampersand that starts no known reference stands for itself.
std::string unescape(std::string_view text) {
  constexpr size_t kLongestReference = 12;
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t length =
        text[at] == '&' ? text.substr(at + 1, kLongestReference).find(';') : std::string::npos;
    const auto character = length == std::string::npos
                               ? std::nullopt
                               : referenced_character(text.substr(at + 1, length));
    if (character) {
      append_utf8(result, *character);
      at += length + 1;
    } else {
      result += text[at];
    }
  }
  return result;
}

class Parser {
 public:
  Parser(std::string_view text, std::string_view origin) : rest_(text), origin_(origin) {}

  XmlElement document() {
    skip_prose();
    if (rest_.empty()) fail(FERRY_ERROR_INVALID_ARGUMENT, "{} is empty", origin_);
    if (!rest_.starts_with('<')) refuse("this is not XML");
    XmlElement root = element(0);
    skip_prose();
    if (!rest_.empty()) refuse(fmt::format("there is more after </{}>", printable(root.name)));
    return root;
  }

 private:
  [[noreturn]] void refuse(std::string_view cause) const {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{}, line {}: {}", origin_, line_,
         rest_.empty() ? "the XML stops here; the file is truncated" : cause);
  }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    line_ += std::ranges::count(taken, '\n');
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool accept(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    take(token.size());
    return true;
  }

  void expect(std::string_view token) {
    skip_blanks();
    if (!accept(token)) refuse(fmt::format("malformed XML: expected '{}'", token));
  }

  std::string_view take_through(std::string_view end) {
    const std::string_view taken = take(rest_.find(end));
    expect(end);
    return taken;
  }

  void skip_blanks() { take(rest_.find_first_not_of(kBlanks)); }

  bool skip_comment_or_instruction() {
    const bool comment = accept("<!--");
    if (!comment && !accept("<?")) return false;
    take_through(comment ? "-->" : "?>");
    return true;
  }

  // What may stand before and after the root.
  void skip_prose() {
    for (skip_blanks();; skip_blanks()) {
      if (accept("<!DOCTYPE") || accept("<!doctype")) {
        take(rest_.find_first_of("[>"));
        if (accept("[")) take_through("]");
        expect(">");
      } else if (!skip_comment_or_instruction()) {
        return;
      }
    }
  }

  std::string name() {
    constexpr size_t kLongestName = 128;
    const std::string_view taken = take(rest_.find_first_of(" \t\r\n<>/=\"'"));
    if (taken.empty() || taken.size() > kLongestName) refuse("malformed XML: expected a name");
    return std::string(taken);
  }

  XmlElement element(int depth) {
    if (depth > kMaxDepth) refuse(fmt::format("elements nest more than {} deep", kMaxDepth));
    if (++elements_ > kMaxElements) refuse(fmt::format("more than {} elements", kMaxElements));
    XmlElement result;
    result.line = line_;
    expect("<");
    result.name = name();
    for (skip_blanks(); !accept(">"); skip_blanks()) {
      if (accept("/")) {
        expect(">");
        return result;
      }
      read_attribute(result);
    }
    read_content(result, depth);
    return result;
  }

  void read_attribute(XmlElement& owner) {
    std::string key = name();
    if (owner.attribute(key) != nullptr) refuse(printable(key) + " is given twice");
    if (owner.attributes.size() == kMaxAttributes) refuse("an element has too many attributes");
    expect("=");
    skip_blanks();
    const std::string_view quote = rest_.starts_with('\'') ? "'" : "\"";
    expect(quote);
    owner.attributes.emplace_back(std::move(key), unescape(take_through(quote)));
  }

  void read_content(XmlElement& owner, int depth) {
    for (;;) {
      owner.text += unescape(take(rest_.find('<')));
      if (accept("</")) break;
      if (accept("<![CDATA[")) {
        owner.text += take_through("]]>");
      } else if (!skip_comment_or_instruction()) {
        owner.children.push_back(element(depth + 1));
      }
    }
    if (name() != owner.name) {
      refuse(fmt::format("<{}> of line {} is not closed", printable(owner.name), owner.line));
    }
    expect(">");
  }

  std::string_view rest_;
  std::string_view origin_;
  size_t line_ = 1;
  size_t elements_ = 0;
};

}  // namespace

const std::string* XmlElement::attribute(std::string_view key) const {
  for (const auto& [candidate, value] : attributes) {
    if (candidate == key) return &value;
  }
  return nullptr;
}

XmlElement parse_xml(std::string_view text, std::string_view origin) {
  return Parser(text, origin).document();
}

std::string escape_xml(std::string_view text) {
  std::string result;
  for (const char c : printable(text)) {
    switch (c) {
      case '&':
        result += "&amp;";
        break;
      case '<':
        result += "&lt;";
        break;
      case '>':
        result += "&gt;";
        break;
      case '"':
        result += "&quot;";
        break;
      default:
        result += c;
    }
  }
  return result;
}

}  // namespace ferry
