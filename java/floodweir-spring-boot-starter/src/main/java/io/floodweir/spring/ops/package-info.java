/** What operators see: meters, health, logs and the Actuator endpoint; and adaptive signals. */
package io.floodweir.spring.ops;
