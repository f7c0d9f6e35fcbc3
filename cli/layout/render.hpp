// A grid as text and as a picture.
#pragma once

#include <string>
#include <vector>

#include "layout/grid.hpp"

namespace estoc::cli {

/// The lines of a table of offsets, or of owners if the grid is shared out. A large grid shows its top left corner.
std::vector<std::string> render_table(const Grid& grid);

/// A whole SVG document with every cell, coloured by bank, or by thread if the grid is shared out.
std::string render_svg(const Grid& grid, const std::string& title, const std::vector<std::string>& notes);

}  // namespace estoc::cli
