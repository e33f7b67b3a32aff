workspace(name = "tfasr")
