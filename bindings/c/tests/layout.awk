# Turns objring.h into a program that prints its part of api/c.txt: each constant, structure size and field offset.
# The program also fails if objring_status_name disagrees with the header.
BEGIN { print "#include <objring.h>\n#include <stdio.h>\n#include <string.h>\nint main(void) {" }
/^ *\/\// { next }
/^#define OBJRING_[A-Z_]+ -?[0-9]+$/ { printf "printf(\"constant %s = %%d\\n\", %s);\n", $2, $2 }
/^ +OBJRING_[A-Z_]+ = / { printf "printf(\"constant %s = %%d\\n\", %s);\n", $1, $1 }
/^ +OBJRING_(OK|ERROR_[A-Z_]+) = / { printf "if (strcmp(objring_status_name(%s), \"%s\")) return 1;\n", $1, $1 }
/^}/ { type = "" }
type && NF {
    field = $NF
    gsub(/\[.*|[*;]/, "", field)
    printf "printf(\"  %s: %%zu bytes at %%zu\\n\", sizeof ((%s *)0)->%s, offsetof(%s, %s));\n", field, type, field, type, field
}
/^typedef struct .*{$/ {
    type = $3
    printf "printf(\"struct %s: %%zu bytes\\n\", sizeof(%s));\n", type, type
}
END { print "}" }
