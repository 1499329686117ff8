spillway_part(spillway_terminal carve_up_text.cpp full_screen.cpp output.cpp progress_line.cpp
              text_table.cpp USES spillway_alloc spillway_report_text fmt::fmt)
