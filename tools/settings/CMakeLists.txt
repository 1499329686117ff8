spillway_part(spillway_settings text.cpp values.cpp properties.cpp catalog.cpp layer.cpp
              settings.cpp USES spillway_alloc)
