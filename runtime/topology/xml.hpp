// A reader for the XML that topology files use: elements, attributes, text and character
// references. It opens no other file and expands no entity that a document declares.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ferry {

struct XmlElement {
  std::string name;
  std::vector<std::pair<std::string, std::string>> attributes;
  std::string text;
  std::vector<XmlElement> children;
  size_t line = 0;

  // Null if there is no such attribute.
  const std::string* attribute(std::string_view key) const;
};

// The root element of UTF-8 text. Errors name `origin` and the line.
XmlElement parse_xml(std::string_view text, std::string_view origin);

// Safe as an element's text and inside double quotes.
std::string escape_xml(std::string_view text);

}  // namespace ferry
