#include "dataset/sources/csv_layout.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/fail.h"
#include "dataset/opening/formats.h"
#include "dataset/text.h"

namespace smalti::dataset {
namespace {

struct Line {
  /// Where it begins, and where the next one does.
  size_t begin = 0;
  size_t end = 0;
  std::vector<std::string> cells = {""};

  int64_t filled() const { return std::ssize(cells) - std::ranges::count(cells, ""); }
  /// The first cell for which it holds, or the number of cells.
  size_t find(bool (*is)(std::string_view)) const {
    return std::ranges::find_if(cells, is) - cells.begin();
  }
  bool has(bool (*is)(std::string_view)) const { return find(is) < cells.size(); }
};
using Lines = std::vector<Line>;

/// Those that are not empty, with their cells trimmed.
Lines first_lines(std::string_view text, char separator) {
  constexpr size_t kLines = 64, kMostColumns = 16384;
  Lines lines;
  for (size_t at = 0; at < text.size() && lines.size() < kLines;) {
    Line line = {at};
    bool is_quoted = false;
    for (size_t cell = at;
         at < text.size() && (is_quoted || (text[at] != '\n' && text[at] != '\r')); ++at) {
      if (text[at] == '"' && is_quoted && text.substr(at + 1).starts_with('"')) {
        line.cells.back() += text[at++];
      } else if (text[at] == '"' && (is_quoted || at == cell)) {
        is_quoted = !is_quoted;
      } else if (text[at] == separator && !is_quoted) {
        require(line.cells.size() < kMostColumns, "a line has more than {} cells", kMostColumns);
        line.cells.emplace_back();
        cell = at + 1;
      } else {
        line.cells.back() += text[at];
      }
    }
    line.end = std::min(++at, text.size());
    for (std::string& cell : line.cells) cell = std::string(trimmed(cell));
    if (line.filled() > 0) lines.push_back(std::move(line));
  }
  return lines;
}

struct Split {
  char separator;
  Lines lines;
  /// The usual number of cells, and how many lines have that.
  size_t width = 1;
  size_t votes = 0;
};

/// The separator that gives most lines the same several cells. The likelier ones to lie inside a
/// cell come last.
Split best_split(std::string_view text) {
  Split best = {',', first_lines(text, ',')};
  for (const char separator : {'\t', ';', '|', ','}) {
    Lines lines = first_lines(text, separator);
    std::map<size_t, size_t> counts;
    for (const Line& line : lines) ++counts[line.cells.size()];
    for (const auto& [width, votes] : counts) {
      // Titles may outnumber the rows, but those come last.
      const bool is_usual =
          2 * votes > lines.size() || (votes > 1 && lines.back().cells.size() == width);
      if (width > 1 && is_usual && votes > best.votes) best = {separator, lines, width, votes};
    }
  }
  return best;
}

bool looks_like_a_file(std::string_view cell) {
  const std::string ending = ending_of(cell);
  return cell.find(' ') == cell.npos &&
         (cell.find('/') != cell.npos || (ending.size() > 2 && ending.size() < 6));
}

}  // namespace

bool is_heading_of_paths(std::string_view cell) {
  constexpr auto kHeadings =
      std::to_array<std::string_view>({"path", "file", "filename", "filepath", "image", "imagepath",
                                       "imagefile", "imagename", "img", "imgpath", "photo"});
  std::string word = lower_case(std::string(cell));
  std::erase_if(word, [](char letter) { return letter == ' ' || letter == '_'; });
  return std::ranges::count(kHeadings, word) > 0;
}

CsvLayout find_csv_layout(std::string_view text) {
  // Excel's way to name the separator.
  if (text.starts_with("sep="))
    text.remove_prefix(std::min(text.find_first_of("\r\n"), text.size()));
  const Split split = best_split(text);
  const Lines& lines = split.lines;
  require(!lines.empty(), "it is empty");
  const auto first =
      std::ranges::find_if(lines, [](const Line& line) { return line.has(has_image_extension); });
  const size_t key = first != lines.end() ? first->find(has_image_extension) : 0;

  const auto below = [&](const Line& header) {
    const std::string_view own = text.substr(header.begin, header.end - header.begin);
    return CsvLayout{split.separator, header.cells, text.substr(header.end),
                     own.find(std::string{split.separator, ' '}) != own.npos};
  };

  // Of the lines above the first row, those that are not plainly a title.
  std::vector<const Line*> headers;
  auto row = lines.begin();
  for (; row != first; ++row) {
    const bool is_title = split.width > 1 && row->filled() < 2;
    if (row->has(is_heading_of_paths) && (!is_title || row + 1 == first)) return below(*row);
    if (row->cells.size() != split.width || is_title) continue;
    if (first == lines.end()) return below(*row);
    if (key < split.width && (row->cells[key].empty() || looks_like_a_file(row->cells[key])) &&
        !headers.empty())
      break;
    headers.push_back(&*row);
  }
  require(first != lines.end(), "expected a header that names the columns, but no line is one");
  if (headers.size() > 1) {
    fail(
        "both \"{}\" and \"{}\" could begin the header; call the column of images \"path\", or "
        "delete the lines above it",
        shown(headers[0]->cells[0].substr(0, 40)), shown(headers[1]->cells[0].substr(0, 40)));
  }
  if (!headers.empty() && (key >= split.width || !looks_like_a_file(headers[0]->cells[key])))
    return below(*headers[0]);
  CsvLayout layout = {
      split.separator, {}, text.substr(headers.empty() ? first->begin : headers[0]->begin)};
  for (size_t column = 0; column < split.width; ++column)
    layout.columns.push_back(column == key ? "path" : fmt::format("column_{}", column + 1));
  return layout;
}

}  // namespace smalti::dataset
