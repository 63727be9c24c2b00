// Preloaded, this makes each open and read of a .jpg file wait 2 ms, as a network would.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { kDescriptors = 4096, kDelayMicroseconds = 2000 };
static atomic_bool is_slow[kDescriptors];

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int mode = va_arg(rest, int);
  va_end(rest);
  const int is_image = strstr(path, ".jpg") != NULL;
  if (is_image) usleep(kDelayMicroseconds);
  const int file = ((int (*)(const char*, int, ...))dlsym(RTLD_NEXT, "open"))(path, flags, mode);
  if (file >= 0 && file < kDescriptors) is_slow[file] = is_image;
  return file;
}

ssize_t pread(int file, void* out, size_t count, off_t offset) {
  if (file >= 0 && file < kDescriptors && is_slow[file]) usleep(kDelayMicroseconds);
  return ((ssize_t(*)(int, void*, size_t, off_t))dlsym(RTLD_NEXT, "pread"))(file, out, count,
                                                                            offset);
}
