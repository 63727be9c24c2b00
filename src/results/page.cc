#include "results/page.h"

#include "base/fail.h"
#include "dataset/text.h"
#include "results/page_files.h"

namespace smalti::results {
namespace {

/// Before base64, which adds a third.
constexpr int64_t kPictureBytes = 10 << 20;
constexpr size_t kLongestText = 300;

void shorten_texts(Json& figures) {
  if (figures.is_string()) {
    std::string& text = figures.get_ref<std::string&>();
    if (text.size() > kLongestText)
      text = text.substr(0, kLongestText / 2) + "…" + text.substr(text.size() - kLongestText / 2);
  } else if (figures.is_structured()) {
    for (auto part = figures.begin(); part != figures.end(); ++part) {
      if (!figures.is_object() || (part.key() != "url" && part.key() != "recipe"))
        shorten_texts(*part);
    }
  }
}

}  // namespace

void fill_page(File& file, std::string_view html, std::string_view script, std::string_view json) {
  // With no "<", nothing in it can end its element.
  std::string data;
  for (const char letter : json) letter == '<' ? data += "\\u003c" : data += letter;
  for (const auto& [mark, text] :
       {std::pair<std::string_view, std::string_view>{"/* style.css */", kPageStyle},
        {"/* figures */", data},
        {"/* script */", script}}) {
    file.append(html.substr(0, html.find(mark)));
    file.append(text);
    html.remove_prefix(html.find(mark) + mark.size());
  }
  file.append(html);
}

Page::Page(const Results& results, const Query& query) : results_(results), query_(query) {
  if (query.output.empty()) return;
  require(dataset::ending_of(query.output.native()) == ".html",
          "the page's name should end in .html, but is {}", query.output.native());
  output_.emplace(OutputPath(
      query.output, {.overwrite = query.overwrite, .inputs = {query.results, query.like}}));
  if (!query.dataset.empty()) originals();
}

const Originals& Page::originals() {
  return originals_ ? *originals_ : originals_.emplace(results_, query_);
}

Json Page::picture_of(std::string_view file) {
  return Thumbnails{kSmall, kPictureBytes}.of({std::as_bytes(std::span(file))});
}

Json Page::write(std::string_view kind, Json figures, int64_t side) {
  const std::vector<int64_t> rows = rows_in(figures);
  const Json recipe = results_.record("smalti.preprocess");
  const Thumbnails thumbnails = {side, kPictureBytes / std::max<int64_t>(std::ssize(rows), 1),
                                 !recipe.is_object() || recipe.value("exif", Json()) != false};
  Json::object_t pictures;
  // The object is a list, which would be searched for each new key.
  for (auto& [row, picture] : originals().pictures(rows, thumbnails))
    pictures.emplace_back(std::to_string(row), std::move(picture));
  const Json account = {{"shown", pictures.size()},
                        {"missing", rows.size() - pictures.size()},
                        {"reason", dataset::to_utf8(originals().absence())}};
  shorten_texts(figures);
  figures.update({{"format_version", 1},
                  {"kind", kind},
                  {"name", results_.name()},
                  {"account", account},
                  {"pictures", std::move(pictures)}});

  fill_page(output_.value().file(), kPageHtml, kPageScript,
            figures.dump(-1, ' ', false, Json::error_handler_t::replace));
  output_.value().commit();
  return account;
}

}  // namespace smalti::results
