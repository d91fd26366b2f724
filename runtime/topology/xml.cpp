#include "runtime/topology/xml.hpp"

#include <expat.h>

#include <memory>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ferry {
namespace {

constexpr size_t kMaxDepth = 128;
constexpr size_t kMaxElements = 200'000;
constexpr int kMaxAttributes = 64;

// Expat's handlers. They stop the parser rather than throw through it.
struct TreeBuilder {
  XML_Parser parser;
  std::vector<XmlElement> open{1};  // the document, and each element that has yet to close
  size_t elements = 0;
  std::string refusal;

  void refuse(std::string cause) {
    refusal = std::move(cause);
    XML_StopParser(parser, XML_FALSE);
  }

  static void start(void* data, const char* name, const char** attributes) {
    auto& self = *static_cast<TreeBuilder*>(data);
    if (self.open.size() > kMaxDepth + 1) {
      self.refuse(fmt::format("elements nest more than {} deep", kMaxDepth));
    } else if (++self.elements > kMaxElements) {
      self.refuse(fmt::format("more than {} elements", kMaxElements));
    } else if (XML_GetSpecifiedAttributeCount(self.parser) > 2 * kMaxAttributes) {
      self.refuse("an element has too many attributes");
    }
    self.open.push_back({.name = name, .line = XML_GetCurrentLineNumber(self.parser)});
    for (; *attributes != nullptr; attributes += 2) {
      self.open.back().attributes.emplace_back(attributes[0], attributes[1]);
    }
  }

  static void end(void* data, const char* /*name*/) {
    std::vector<XmlElement>& stack = static_cast<TreeBuilder*>(data)->open;
    stack[stack.size() - 2].children.push_back(std::move(stack.back()));
    stack.pop_back();
  }

  static void text(void* data, const char* characters, int count) {
    static_cast<TreeBuilder*>(data)->open.back().text.append(characters, count);
  }

  // Entities and default attributes can make a small file expand without bound.
  static void doctype(void* data, const char* /*name*/, const char* /*system_id*/,
                      const char* /*public_id*/, int has_declarations) {
    if (has_declarations == 0) return;
    static_cast<TreeBuilder*>(data)->refuse("its DOCTYPE has declarations of its own; remove them");
  }

  std::string cause() const {
    const XML_Error error = XML_GetErrorCode(parser);
    if (error == XML_ERROR_ABORTED) return refusal;
    if (error == XML_ERROR_NO_ELEMENTS || error == XML_ERROR_UNCLOSED_TOKEN ||
        error == XML_ERROR_PARTIAL_CHAR) {
      return "the XML stops here; the file is truncated";
    }
    if (!open[0].children.empty()) {
      return fmt::format("there is more after </{:.128}>", open[0].children[0].name);
    }
    return fmt::format("this is not XML, or not in the encoding that it declares: {}",
                       XML_ErrorString(error));
  }
};

}  // namespace

const std::string* XmlElement::attribute(std::string_view key) const {
  for (const auto& [candidate, value] : attributes) {
    if (candidate == key) return &value;
  }
  return nullptr;
}

XmlElement parse_xml(std::string_view bytes, std::string_view origin) {
  if (bytes.empty()) fail(FERRY_ERROR_INVALID_ARGUMENT, "{} is empty", origin);
  const std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser(XML_ParserCreate(nullptr),
                                                                       XML_ParserFree);
  if (!parser) throw std::bad_alloc();
  TreeBuilder tree{parser.get()};
  XML_SetUserData(tree.parser, &tree);
  XML_SetElementHandler(tree.parser, TreeBuilder::start, TreeBuilder::end);
  XML_SetCharacterDataHandler(tree.parser, TreeBuilder::text);
  XML_SetStartDoctypeDeclHandler(tree.parser, TreeBuilder::doctype);
  if (XML_Parse(tree.parser, bytes.data(), static_cast<int>(bytes.size()), 1) != XML_STATUS_OK) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{}, line {}: {}", origin,
         XML_GetCurrentLineNumber(tree.parser), tree.cause());
  }
  return std::move(tree.open[0].children[0]);
}

std::string escape_xml(std::string_view text) {
  std::string result;
  for (const char c : printable(text)) {
    result += c == '&'   ? "&amp;"
              : c == '<' ? "&lt;"
              : c == '>' ? "&gt;"
              : c == '"' ? "&quot;"
                         : std::string(1, c);
  }
  return result;
}

}  // namespace ferry
