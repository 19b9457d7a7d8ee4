#include <floodweir.hpp>

int main() {
    floodweir::Limiter limiter("1/d");
    return !(limiter.check("user:42") && !limiter.check("user:42"));
}
