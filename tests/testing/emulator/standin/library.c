// A stand-in for the library of AMD's emulator. It runs no GPU code: it only answers for HIP which GPU there
// is, logs launches as HIP does, and fails where the real emulator does.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { no_device = 100, offset_of_target = 1160 };

static int is(const char* variable, const char* value) {
  return getenv(variable) && strcmp(getenv(variable), value) == 0;
}

static int read_file(const char* path, char* text, size_t size) {
  FILE* file = fopen(path, "r");
  if (!file) return 0;
  text[fread(text, 1, size - 1, file)] = 0;
  fclose(file);
  return 1;
}

// The profile's gfx_target_version, or 0 if there is no GPU.
static int target_version(void) {
  char path[4096], text[4096];
  int version = 0;
  // glibc has this function only from 2.33 on, and the real emulator does nothing without it.
  if (!dlsym(RTLD_NEXT, "stat") || !getenv("ROCJITSU_RUNTIME_DIR")) return 0;
  snprintf(path, sizeof path, "%s/config_path", getenv("ROCJITSU_RUNTIME_DIR"));
  if (!read_file(path, path, sizeof path)) return 0;
  path[strcspn(path, "\n")] = 0;
  if (read_file(path, text, sizeof text)) sscanf(strstr(text, "gfx_target_version"), "%*s %d", &version);
  return version;
}

void standin_meet_instruction(const char* name) {
  fprintf(stderr, "  what():  Unimplemented instruction: %s\n", name);
  abort();
}

// A line as the real runtime writes it. With STANDIN_HAS_NO_LOG, it stands for a runtime that writes none.
void standin_log(int level, const char* prefix, const char* text) {
  char path[4096];
  if (!is("AMD_LOG_LEVEL", "3") || !getenv("AMD_LOG_LEVEL_FILE") || getenv("STANDIN_HAS_NO_LOG")) return;
  snprintf(path, sizeof path, "%s_%d", getenv("AMD_LOG_LEVEL_FILE"), getpid());
  FILE* file = fopen(path, "a");
  fprintf(file, ":%d:rocvirtual.cpp           :3054: 0123456789 us:  %s%s\n", level, prefix, text);
  fclose(file);
}

void standin_launch(const char* kernel) { standin_log(3, "ShaderName : ", kernel); }

int hipMalloc(void** memory, size_t size) { return !(*memory = malloc(size)); }

int hipMemset(void* memory, int value, size_t size) {
  standin_launch("__amd_rocclr_fillBufferAligned");
  return 0;
}

int hipDeviceSynchronize(void) { return 0; }

int hipGetDeviceCount(int* count) {
  const int is_hidden = is("ROCR_VISIBLE_DEVICES", "") || is("HIP_VISIBLE_DEVICES", "-1") ||
                        (!getenv("HIP_VISIBLE_DEVICES") && is("CUDA_VISIBLE_DEVICES", "-1"));
  *count = !is_hidden && target_version();
  // The tests' runtime is HIP 6.3.
  if (*count && !is("DEBUG_CLR_BLIT_KERNARG_OPT", "0")) standin_meet_instruction("s_trap");
  return *count ? 0 : no_device;
}

int hipGetDevicePropertiesR0600(char* properties, int device) {
  const int version = target_version();
  int major = version / 10000, minor = version / 100 % 100, stepping = version % 100;
  const char* override = getenv("HSA_OVERRIDE_GFX_VERSION");
  if (override) sscanf(override, "%d.%d.%d", &major, &minor, &stepping);
  strcpy(properties, "gfx1");  // the product's name, which is not the target
  sprintf(properties + offset_of_target, "gfx%d%x%x%s", major, minor, stepping, major == 9 ? ":xnack-" : "");
  return 0;
}
