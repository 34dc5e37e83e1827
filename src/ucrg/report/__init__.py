"""Result records as tables, pages and figures. Nothing here measures anything."""
