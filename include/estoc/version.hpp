// The one place that states estoc's version: CMake and pyproject.toml read it from here.
#pragma once

#define ESTOC_VERSION_MAJOR 0
#define ESTOC_VERSION_MINOR 1
#define ESTOC_VERSION_PATCH 0
