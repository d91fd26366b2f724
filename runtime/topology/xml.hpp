// The elements of an XML file, read by Expat. It opens no other file, and expands no entity that a
// document declares.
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

// The root element of a file in UTF-8, UTF-16 or declared Latin-1. Errors name `origin` and the
// line.
XmlElement parse_xml(std::string_view bytes, std::string_view origin);

// Safe as an element's text and inside double quotes.
std::string escape_xml(std::string_view text);

}  // namespace ferry
