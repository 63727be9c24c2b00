// One interface to the image formats. Opening a file reads its header and allocates no pixels.
#pragma once

#include <memory>
#include <string_view>

#include "image/orientation.h"
#include "image/pixels.h"
#include "image/workspace.h"

namespace smalti::image {

/// Decodes one file, once. It borrows the file's bytes.
class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  /// As stored, not upright.
  virtual Size size() const = 0;
  virtual Orientation orientation() const = 0;

  /// Lowers size() as far as the format can for free, but not below `least`.
  virtual void reduce_towards(Size /*least*/) {}

  /// About how much memory it takes to decode the whole image.
  virtual int64_t working_bytes() const = 0;

  /// A part of the stored image, which lives in the workspace. Whether a file counts as damaged
  /// does not depend on the part.
  virtual Pixels decode(const Region& region, Workspace& workspace) = 0;

  /// What a pixel holds in the file. A palette's index counts as one channel.
  struct Samples {
    int channels = 3;
    DType dtype = DType::kUint8;
    bool is_indexed = false;
    /// By an alpha channel, or by a colour or indices that stand for it.
    bool may_be_transparent = false;

    int bytes() const { return static_cast<int>(size_of(dtype)); }
  };
  virtual Samples samples() const { return {}; }
  /// The whole image with those samples, each byte of which counts as a channel of the result.
  virtual Pixels decode_samples(Workspace& workspace) {
    return decode(Region::all_of(size()), workspace);
  }
  /// The whole image with its alpha, if it may be transparent. `decode` need give no true alpha.
  virtual Pixels decode_with_alpha(Workspace& workspace) { return decode_samples(workspace); }
};

/// Recognises the format by its content. Throws if it is unknown, if the header is damaged, or if
/// the image passes the limit on pixels.
std::unique_ptr<Decoder> open_image(std::string_view file);

/// Whether a file with this ending, such as ".jpg", is meant to be an image.
bool is_image_ending(std::string_view ending);

/// Throws unless each side is positive, and the limit on pixels allows it.
void check_size(Size size, std::string_view what);

/// All that a module in image/modules/ exports. The caller owns the decoder.
extern "C" Decoder* smalti_open_image(std::string_view file);

std::unique_ptr<Decoder> open_bmp(std::string_view file);
std::unique_ptr<Decoder> open_gif(std::string_view file);
std::unique_ptr<Decoder> open_pnm(std::string_view file);
std::unique_ptr<Decoder> open_jpeg(std::string_view file);
std::unique_ptr<Decoder> open_png(std::string_view file);
std::unique_ptr<Decoder> open_webp(std::string_view file);

}  // namespace smalti::image
