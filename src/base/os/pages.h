// Memory straight from the system.
#pragma once

#include <cstddef>

namespace smalti {

/// In huge pages where the system allows. Null if there is no room.
void* map_pages(size_t bytes);
void unmap_pages(void* pages, size_t bytes);

}  // namespace smalti
